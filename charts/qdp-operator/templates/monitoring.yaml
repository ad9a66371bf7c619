{{/* Tells this release's alerts from those of any other. */}}
{{- define "qdp.alerts.release" -}}
{{ .Release.Namespace }}/{{ include "qdp.name" . }}
{{- end }}

{{/* Selects the operator's own series, by the labels that the Prometheus Operator gives a target. */}}
{{- define "qdp.alerts.target" -}}
{job="{{ include "qdp.name" . }}-metrics", namespace="{{ .Release.Namespace }}"}
{{- end }}

{{/* Keeps this release's series of jobs. Their `namespace` is the job's, so only the instance says whose they are. */}}
{{- define "qdp.alerts.ours" -}}
and on (instance) qdp_operator_active{{ include "qdp.alerts.target" . }} == 1
{{- end }}

{{/* The jobs for which an alert fired at the last evaluation, labelled as their series are. */}}
{{- define "qdp.alerts.firing" -}}
{{- $release := include "qdp.alerts.release" (first .) -}}
max by (namespace, name, kind, reason) (label_replace(ALERTS{alertname="{{ last . }}", qdp_operator="{{ $release }}"}, "kind", "", "kind", "QdpEncodeJob"))
{{- end }}

{{/*
Those of them that no replica knows just now. Once a replica has been active for five minutes, a job that it does not
know has been deleted.
*/}}
{{- define "qdp.alerts.acrossFailover" -}}
{{- $target := include "qdp.alerts.target" (first .) -}}
(
  {{ include "qdp.alerts.firing" . }}
  unless on (namespace, name, kind) (qdp_job_status {{ include "qdp.alerts.ours" (first .) }})
  unless on () (
    qdp_operator_active{{ $target }} == 1
    and qdp_operator_active{{ $target }} offset 5m == 1
    and changes(qdp_operator_active{{ $target }}[5m]) == 0
    and changes(process_start_time_seconds{{ $target }}[5m]) == 0
  )
)
{{- end }}

{{- $rule := .Values.prometheusRule | default dict }}
{{- if $rule.enabled }}
{{- $extra := $rule.alertLabels | default dict }}
{{- range list "namespace" "name" "kind" "reason" "qdp_operator" }}
{{- if hasKey $extra . }}
{{- fail (printf "prometheusRule.alertLabels cannot set %q, since the alerts use that label to say what is wrong." .) }}
{{- end }}
{{- end }}
{{- $spec := tpl (.Files.Get "files/alerts.yaml") . | fromYaml }}
{{- range $group := $spec.groups }}
{{- range $alert := $group.rules }}
{{- $_ := mergeOverwrite $alert.labels $extra (dict "qdp_operator" (include "qdp.alerts.release" $)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "qdp.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qdp.labelsWith" (list . $rule.labels) | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}

{{- $grafana := .Values.grafanaDashboard | default dict }}
{{- if $grafana.enabled }}
{{- /* Grafana takes no two dashboards with one uid or one title, and its sidecar no two files with one name. */}}
{{- $release := include "qdp.alerts.release" . }}
{{- $uid := printf "qdp-%s" (sha256sum $release | trunc 12) }}
{{- $dashboard := .Files.Get "files/dashboard.json" | fromJson }}
{{- $_ := mergeOverwrite $dashboard (dict "uid" $uid "title" (printf "%s (%s)" $dashboard.title $release)) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "qdp.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qdp.labelsWith" (list . ($grafana.labels | default (dict "grafana_dashboard" "1"))) | nindent 4 }}
  {{- with $grafana.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ $uid }}.json: {{ toJson $dashboard | quote }}
{{- end }}
