# A folder of jobs of either kind. It is Ready when all have succeeded, so another Kustomization can depend on it.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: data-sets
  namespace: flux-system
spec:
  interval: 1m
  url: https://git.example.com/research/data-sets.git
  ref: {branch: main}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: qdp-jobs
  namespace: flux-system
spec:
  interval: 10m
  # The first try may come before the operator's CRDs.
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: data-sets}
  path: ./jobs
  targetNamespace: research
  # Pruning a job removes its pods and never its output.
  prune: true
  wait: true
  # A job that takes longer is not harmed: Flux reports the timeout and looks again.
  timeout: 5m
