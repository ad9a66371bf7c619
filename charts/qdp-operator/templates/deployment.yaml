{{- include "qdp.check" . }}
{{- $replicas := include "qdp.replicas" . | int }}
{{- $proxy := .Values.proxy | default dict }}
{{- $selector := include "qdp.selector" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "qdp.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qdp.labels" . | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  # A lone operator holds no lease, so the old ones must be gone before a new one starts.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "qdp.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "qdp.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        # Kustomize's `images` can rewrite an annotation, and cannot rewrite part of an argument.
        qdp-encode.dev/worker-image: {{ include "qdp.image" (list . "workerImage") | quote }}
        {{- with .Values.policy }}
        checksum/policy: {{ toYaml . | sha256sum | quote }}
        {{- end }}
        {{- with omit (.Values.podAnnotations | default dict) "qdp-encode.dev/worker-image" "checksum/policy" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "qdp.serviceAccount" . | quote }}
      {{- $pod := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- mergeOverwrite $pod (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "qdp.image" (list . "image") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --image=$(WORKER_IMAGE)
            - --ray-version={{ .Values.rayVersion }}
            - --poll-seconds={{ .Values.pollSeconds }}
            - --heartbeat-seconds={{ .Values.heartbeatSeconds }}
            - --retry-seconds={{ .Values.retrySeconds }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- with include "qdp.namespaceSelector" . }}
            - {{ printf "--namespace-selector=%s" . | quote }}
            {{- end }}
            {{- range .Values.storage.allowedEndpoints }}
            - {{ printf "--allow-endpoint=%s" . | quote }}
            {{- end }}
            {{- with include "qdp.kuberayNamespace" . }}
            - --kuberay-namespace={{ . }}
            {{- end }}
            {{- range .Values.kuberay.proxySources }}
            - {{ printf "--kuberay-proxy-source=%s" . | quote }}
            {{- end }}
            {{- if .Values.policy }}
            - --policy-file=/etc/qdp-policy/policy.yaml
            {{- end }}
            {{- if gt $replicas 1 }}
            - --leader-lease={{ .Release.Namespace }}/{{ include "qdp.name" . }}
            {{- end }}
            {{- if or $proxy.httpProxy $proxy.httpsProxy }}
            - --use-proxy
            {{- end }}
            {{- if ne (.Values.logLevel | default "info") "info" }}
            - --log-level={{ .Values.logLevel }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: WORKER_IMAGE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['qdp-encode.dev/worker-image']
            {{- with $proxy.httpProxy }}
            - {name: HTTP_PROXY, value: {{ quote . }}}
            {{- end }}
            {{- with $proxy.httpsProxy }}
            - {name: HTTPS_PROXY, value: {{ quote . }}}
            {{- end }}
            {{- if or $proxy.httpProxy $proxy.httpsProxy $proxy.noProxy }}
            - name: NO_PROXY
              value: {{ list $proxy.noProxy "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local" | compact | join "," | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.extraEnvFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          # Python's imports are slow on a busy node: allow five minutes before liveness applies.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 3
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- $container := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{- mergeOverwrite $container (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.policy }}
            - {name: qdp-policy, mountPath: /etc/qdp-policy, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
        {{- if .Values.policy }}
        - name: qdp-policy
          configMap: {name: {{ include "qdp.name" . }}-policy}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with include "qdp.imagePullSecrets" . | fromYamlArray }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- $spread := .Values.topologySpreadConstraints }}
      {{- if and (gt $replicas 1) (not $spread) }}
      {{- $spread = list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway") }}
      {{- end }}
      {{- with $spread }}
      topologySpreadConstraints:
        {{- range . }}
        - {{- set (deepCopy .) "labelSelector" (.labelSelector | default (dict "matchLabels" $selector)) | toYaml | nindent 10 }}
        {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with index $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "qdp.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qdp.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # An operator that cannot start must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "qdp.selector" . | nindent 6 }}
{{- end }}
