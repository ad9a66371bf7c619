apiVersion: v1
kind: Service
metadata:
  name: {{ include "qdp.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qdp.labels" . | nindent 4 }}
spec:
  selector: {{- include "qdp.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "qdp.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qdp.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "qdp.selector" . | nindent 6 }}
  endpoints:
    # A metric's `namespace` is its job's. Prometheus would otherwise replace it with the operator's.
    - {port: metrics, path: /metrics, honorLabels: true}
{{- end }}
