# No cluster-wide object, for a release in the namespace team-a.
image: {repository: registry.example.com/qdp-operator}
workerImage: {repository: registry.example.com/qdp-worker}
watchNamespaces: [team-a]
crd: {install: false}
rbac: {aggregateClusterRoles: false}
kuberay: {namespace: kuberay}
