# Every optional object and most optional fields.
global: {imageRegistry: mirror.example.com, imagePullSecrets: [mirror]}
image: {repository: qdp-operator}
workerImage: {repository: qdp-worker}
fullnameOverride: encoder
commonLabels: {team: platform}
replicaCount: 2
watchNamespaceSelector:
  matchLabels: {qdp: enabled}
policy:
  images: []
  namespaces:
    team-a: {images: ["mirror.example.com/team-a/*"]}
proxy: {httpsProxy: "http://proxy.example.com:3128", noProxy: .example.com}
logLevel: warning
serviceAccount:
  name: encoder-account
  annotations: {example.com/owner: platform}
podLabels: {tier: system}
podAnnotations: {example.com/owner: platform}
podSecurityContext: {runAsUser: 2000}
securityContext: {runAsGroup: 2000}
extraArgs: [--store-seconds=20]
extraEnvFrom: [{configMapRef: {name: environment, optional: true}}]
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
grafanaDashboard: {enabled: true}
