# For a parent chart, whose dependency on this one has `condition: qdp-operator.enabled`.
enabled: true
global:
  # Replaces the registry in both repositories below, or goes before one that names none.
  imageRegistry: ""
  # Added to imagePullSecrets, as names or as [{name: SECRET}].
  imagePullSecrets: []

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
# In place of watchNamespaces, such as {matchLabels: {qdp: enabled}}. The operator gets a ClusterRole.
watchNamespaceSelector: {}
# What jobs may use. Empty allows anything but CSI drivers. values-strict.yaml shows the keys.
policy: {}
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
# How the operator reaches stores. Each proxy is an http:// URL with no password.
proxy:
  httpProxy: ""
  httpsProxy: ""
  # Hosts to reach directly, with commas between. The API server, .svc and .cluster.local are added.
  noProxy: ""

# The version of Ray in the worker image.
rayVersion: 2.61.0
# How often an unfinished job is looked at.
pollSeconds: 15
# How long a driver may be silent before its attempt is replaced.
heartbeatSeconds: 300
# The wait before the first retry. It doubles, up to 5 minutes.
retrySeconds: 10
# One of debug, info, warning and error.
logLevel: info

# Above 1, the replica that holds a Lease works and the others wait. Change it here, never with `kubectl scale`.
replicaCount: 1
# Replaces the label app.kubernetes.io/name, and `operator` in the objects' names. Set it only on a new release.
nameOverride: ""
# The name of the Deployment, and the start of the other objects' names.
fullnameOverride: ""
# For every object.
commonLabels: {}
serviceAccount:
  create: true
  # Empty means the Deployment's name. It is required if `create` is false.
  name: ""
  annotations: {}
  labels: {}
rbac:
  # False makes no role and no binding.
  create: true
  # The two ClusterRoles that add jobs to the built-in roles admin, edit and view.
  aggregateClusterRoles: true

resources:
  requests: {cpu: 50m, memory: 192Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# One with no labelSelector gets the operator's. With none listed, several replicas prefer different nodes.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
# Merged over runAsNonRoot and the runtime's default seccomp profile.
podSecurityContext: {}
# Merged over a read-only root file system, no capabilities and no privilege escalation.
securityContext: {}
# For the operator's pod.
extraArgs: []
extraEnv: []
extraEnvFrom: []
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
prometheusRule:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  # Whatever your Prometheus selects PrometheusRules by.
  labels: {}
  # Added to every alert, for routing.
  alertLabels: {}
  # The limits of the alerts for a stalled job and an overdue one.
  stalledSeconds: 1800
  overdueSeconds: 3600
grafanaDashboard:
  # A ConfigMap for Grafana's sidecar, which finds it by these labels.
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}
