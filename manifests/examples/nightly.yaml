# Each night, the rows of new files are added to the output. If there are none, no pod starts.
apiVersion: qdp-encode.dev/v1alpha1
kind: QdpEncodeJob
metadata:
  name: digits-nightly
spec:
  input:
    uri: s3://data/digits/
    features: ["pixel_*"]
    keep: [id, label]
  encoding: {method: amplitude}
  output: {uri: s3://states/digits-nightly, mode: append}
  schedule: "0 4 * * *"
  timeZone: Europe/Berlin
  storage: {endpoint: "http://minio.minio:9000", secretName: minio}
