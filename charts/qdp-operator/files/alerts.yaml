# Helm renders this file, with the pieces of queries that templates/monitoring.yaml defines.
{{- $limits := .Values.prometheusRule }}
{{- $ours := include "qdp.alerts.ours" . }}
{{- $target := include "qdp.alerts.target" . }}
{{- $kind := `{{ or $labels.kind "QdpEncodeJob" }}` }}
{{- $job := print "The " $kind " {{ $labels.namespace }}/{{ $labels.name }}" }}
{{- $reason := "{{ $labels.reason }}" }}
{{- $describe := print "Run: kubectl describe -n {{ $labels.namespace }} " $kind " {{ $labels.name }}" }}
groups:
  - name: qdp-jobs
    rules:
      # A replica that takes over during a scheduled run knows that the run before failed, but not why.
      - alert: QdpJobFailed
        expr: |-
          max by (namespace, name, kind, reason) (qdp_job_failed{reason!="Unknown"} {{ $ours }})
          or on (namespace, name, kind) (
            {{ include "qdp.alerts.firing" (list . "QdpJobFailed") }}
            and on (namespace, name, kind) (qdp_job_failed {{ $ours }})
          )
          or on (namespace, name, kind) max by (namespace, name, kind, reason) (qdp_job_failed {{ $ours }})
          or {{- include "qdp.alerts.acrossFailover" (list . "QdpJobFailed") | nindent 10 }}
        labels: {severity: warning, kind: '{{ $kind }}'}
        annotations:
          summary: A job has failed.
          description: '{{ $job }} has failed with the reason {{ $reason }}. {{ $describe }}'
      # A replica that takes over times each stall from 0, so the alert stands until it sees the job move.
      - alert: QdpJobStalled
        expr: |-
          max by (namespace, name, kind, reason) (qdp_job_stalled_seconds {{ $ours }})
            > {{ $limits.stalledSeconds | default 1800 | int }}
          or on (namespace, name, kind) (
            {{ include "qdp.alerts.firing" (list . "QdpJobStalled") }}
            and on (namespace, name, kind) (qdp_job_stalled_seconds{inherited="true"} {{ $ours }})
          )
          or {{- include "qdp.alerts.acrossFailover" (list . "QdpJobStalled") | nindent 10 }}
        labels: {severity: warning, kind: '{{ $kind }}'}
        annotations:
          summary: A job makes no progress.
          description: '{{ $job }} is stalled with the reason {{ $reason }}. {{ $describe }}'
      - alert: QdpJobOverdue
        expr: |-
          max by (namespace, name, kind, reason) (qdp_job_overdue_seconds {{ $ours }})
            > {{ $limits.overdueSeconds | default 3600 | int }}
          or {{- include "qdp.alerts.acrossFailover" (list . "QdpJobOverdue") | nindent 10 }}
        labels: {severity: warning, kind: '{{ $kind }}'}
        annotations:
          summary: A scheduled job has missed its time.
          description: '{{ $job }} has not begun the run that is due. Its reason is {{ $reason }}. {{ $describe }}'
  - name: qdp-operator
    rules:
      - alert: QdpOperatorNotActive
        expr: absent(qdp_operator_active{{ $target }} == 1)
        for: 5m
        labels: {severity: critical, namespace: {{ .Release.Namespace | quote }}}
        annotations:
          summary: No replica of the operator is active.
          description: >-
            No replica of {{ include "qdp.alerts.release" . }} is active, or Prometheus cannot scrape it. Without one
            no job starts, retries or finishes. Look at the operator's pods.
      - alert: QdpReconcileErrors
        expr: sum by (namespace) (increase(qdp_reconcile_errors_total{{ $target }}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator keeps failing to reconcile a job.
          description: The log of {{ include "qdp.alerts.release" . }} names the job and the error.
      - alert: QdpStoreErrors
        expr: sum by (namespace) (increase(qdp_store_errors_total{{ $target }}[10m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The operator keeps failing to read a store.
          description: >-
            A store is down, lacks a bucket or refuses a job's credentials. Such jobs have the reason
            StoreUnavailable. Run: kubectl get qej,qkj --all-namespaces
