# A folder of jobs of either kind. With the health check in argocd-cm.yaml, it is Healthy when all have succeeded.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: qdp-jobs
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/research/data-sets.git
    targetRevision: main
    path: jobs
  destination:
    server: https://kubernetes.default.svc
    namespace: research
  syncPolicy:
    # Pruning a job removes its pods and never its output.
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
    # The first sync may come before the operator's CRDs.
    retry:
      limit: 10
      backoff: {duration: 10s, factor: 2, maxDuration: 3m}
