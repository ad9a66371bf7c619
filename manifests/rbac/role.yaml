# All that the operator needs, in each namespace that it watches. It needs nothing cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: qdp-operator
rules:
  - {apiGroups: [qdp-encode.dev], resources: [qdpencodejobs, qdpkerneljobs], verbs: [get, list, watch]}
  - {apiGroups: [qdp-encode.dev], resources: [qdpencodejobs/status, qdpkerneljobs/status], verbs: [update]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
