# Ray on a second network, here IP over InfiniBand, and workers near their input. It needs Multus with a
# NetworkAttachmentDefinition called ipoib, and a device plugin that advertises rdma/hca. See docs/ray.md#networks.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpEncodeJob
metadata:
  name: digits-rdma
spec:
  input:
    uri: s3://data/digits/
    features: ["pixel_*"]
    keep: [id, label]
    locality:
      - prefix: digits
        nodeLabels: {topology.kubernetes.io/zone: zone-a}
  encoding: {method: amplitude}
  output: {uri: s3://states/digits-rdma, shardSize: 128Ki}
  storage: {endpoint: "http://minio.minio:9000", secretName: minio}
  networkInterface: net1
  head:
    annotations: {k8s.v1.cni.cncf.io/networks: ipoib}
    resources:
      limits: {rdma/hca: 1}
  workers:
    - name: gpu
      replicas: 2
      gpus: 1
      annotations: {k8s.v1.cni.cncf.io/networks: ipoib}
      resources:
        limits: {rdma/hca: 1}
