# A cluster's administrator applies this once, with manifests/crd, so that a namespace's admin can install the chart.
#
# RBAC lets nobody grant a right that they lack. This role has those of the operator's rights that the built-in role
# `admin` has not. It gives nothing until a RoleBinding names it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qdp-installer
rules:
  - {apiGroups: [qdp-encode.dev], resources: [qdpencodejobs, qdpkerneljobs], verbs: [get, list, watch]}
  - {apiGroups: [qdp-encode.dev], resources: [qdpencodejobs/status, qdpkerneljobs/status], verbs: [update]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [get, list, watch, create, delete]}
---
# These two add jobs to the built-in roles, in place of the chart's rbac.aggregateClusterRoles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qdp-jobs-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [qdp-encode.dev]
    resources: [qdpencodejobs, qdpkerneljobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qdp-jobs-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [qdp-encode.dev]
    resources: [qdpencodejobs, qdpencodejobs/status, qdpkerneljobs, qdpkerneljobs/status]
    verbs: [get, list, watch]
