# No image is published, so both repositories are required. An empty tag means the chart's appVersion.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
# For jobs that name no image of their own.
workerImage:
  repository: ""
  tag: ""
# For the operator's pod, as [{name: SECRET}]. A job names its own, from its own namespace.
imagePullSecrets: []

# Each must exist, and gets a Role. Empty means all namespaces, with a ClusterRole.
watchNamespaces: []
storage:
  # Stores besides AWS S3 that the operator may read, such as http://minio.minio:9000.
  allowedEndpoints: []
kuberay:
  # Only the KubeRay in this namespace may reach a job's dashboard. If it is empty, Helm looks for KubeRay in
  # the cluster. Where Helm finds none, a pod with KubeRay's label may do so from any namespace.
  namespace: ""
  # For a KubeRay with useKubernetesProxy: where the API server's requests to pods come from. Each is a range of
  # addresses such as 10.0.0.0/28, or a namespace such as kube-system.
  proxySources: []

# The version of Ray in the worker image.
rayVersion: 2.61.0
# How often an unfinished job is looked at.
pollSeconds: 15
# How long a driver may be silent before its attempt is replaced.
heartbeatSeconds: 300
# The wait before the first retry. It doubles, up to 5 minutes.
retrySeconds: 10

resources:
  requests: {cpu: 50m, memory: 192Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# For the operator's pod. A store with a private CA needs SSL_CERT_FILE, and the file that it names.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

crd:
  # Only one release can own the CRDs.
  install: true
serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  # Whatever your Prometheus selects ServiceMonitors by.
  labels: {}
