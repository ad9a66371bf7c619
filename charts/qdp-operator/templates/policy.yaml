{{- if .Values.policy -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "qdp.name" . }}-policy
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qdp.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- toYaml .Values.policy | nindent 4 }}
{{- end }}
