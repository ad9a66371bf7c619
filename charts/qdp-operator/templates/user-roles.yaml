{{- if include "qdp.makesUserRoles" . -}}
# No user may write a status: Succeeded is the operator's word that it read a manifest.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "qdp.name" . }}-edit
  labels: {{- include "qdp.labels" . | nindent 4 }}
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
  name: {{ include "qdp.name" . }}-view
  labels: {{- include "qdp.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [qdp-encode.dev]
    resources: [qdpencodejobs, qdpencodejobs/status, qdpkerneljobs, qdpkerneljobs/status]
    verbs: [get, list, watch]
{{- end }}
