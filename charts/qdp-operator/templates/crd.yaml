{{- /* Here and not in crds/, which Helm never upgrades. Deleting a CRD deletes every job, so it is kept. */}}
{{- if .Values.crd.install }}
{{- range .Files.Get "files/crd.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $kept := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- $_ := set $crd.metadata "annotations" $kept }}
{{- $_ := set $crd.metadata "labels" (include "qdp.labels" $ | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
