{{/*
`helm upgrade --reuse-values` replaces values.yaml with the old release's values. So a template may not count on a
value that 0.1.0 lacked, and repeats its default.
*/}}

{{- define "qdp.check" -}}
{{- if eq (toString .Values.enabled) "false" -}}
{{- fail (printf "The value enabled is false, but only a parent chart can act on it. Give its dependency `condition: %s.enabled`." .Chart.Name) -}}
{{- end -}}
{{- if and .Values.watchNamespaces (include "qdp.namespaceSelector" .) -}}
{{- fail "Set watchNamespaces or watchNamespaceSelector, but not both." -}}
{{- end -}}
{{- end }}

{{/* Release `qdp` gives `qdp-operator`. Room is left for a suffix within a Service's 63 characters. */}}
{{- define "qdp.name" -}}
{{- if .Values.fullnameOverride -}}
{{- .Values.fullnameOverride -}}
{{- else if not .Values.nameOverride -}}
{{- printf "%s-operator" (.Release.Name | trimSuffix "-operator" | trunc 46 | trimSuffix "-") -}}
{{- else if contains .Values.nameOverride .Release.Name -}}
{{- .Release.Name -}}
{{- else -}}
{{- printf "%s-%s" .Release.Name .Values.nameOverride | trunc 55 | trimSuffix "-" -}}
{{- end -}}
{{- end }}

{{/* A Deployment's selector cannot change. It does not use the chart's name, which an alias replaces. */}}
{{- define "qdp.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default "qdp-operator" | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "qdp.labels" -}}
{{- include "qdp.labelsWith" (list . dict) -}}
{{- end }}

{{/* Takes the context and one object's labels. Those win over commonLabels, and the chart's own win over both. */}}
{{- define "qdp.labelsWith" -}}
{{- $root := first . -}}
{{- $own := set (include "qdp.selector" $root | fromYaml) "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- mergeOverwrite dict ($root.Values.commonLabels | default dict) (last . | default dict) $own | toYaml -}}
{{- end }}

{{/* Takes the context and the value's name. As for Docker, a registry has a dot or a port, or is localhost. */}}
{{- define "qdp.image" -}}
{{- $root := first . -}}
{{- $image := index $root.Values (last .) -}}
{{- $repository := required (printf "Set %s.repository, since no image is published." (last .)) $image.repository -}}
{{- with ($root.Values.global).imageRegistry -}}
{{- $repository = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "") -}}
{{- end -}}
{{- $repository }}:{{ $image.tag | default $root.Chart.AppVersion -}}
{{- end }}

{{- define "qdp.imagePullSecrets" -}}
{{- $secrets := list -}}
{{- range concat ((.Values.global).imagePullSecrets | default list) (.Values.imagePullSecrets | default list) -}}
{{- if kindIs "string" . -}}
{{- $secrets = append $secrets (dict "name" .) -}}
{{- else -}}
{{- $secrets = append $secrets (pick . "name") -}}
{{- end -}}
{{- end -}}
{{- uniq $secrets | toYaml -}}
{{- end }}

{{- define "qdp.replicas" -}}
{{- hasKey .Values "replicaCount" | ternary .Values.replicaCount 1 -}}
{{- end }}

{{- define "qdp.serviceAccount" -}}
{{- $account := .Values.serviceAccount | default dict -}}
{{- if dig "create" true $account -}}
{{- $account.name | default (include "qdp.name" .) -}}
{{- else -}}
{{- required "Set serviceAccount.name, since serviceAccount.create is false." $account.name -}}
{{- end -}}
{{- end }}

{{- define "qdp.makesRoles" -}}
{{- if dig "create" true (.Values.rbac | default dict) }}true{{ end -}}
{{- end }}

{{- define "qdp.makesUserRoles" -}}
{{- if dig "aggregateClusterRoles" true (.Values.rbac | default dict) }}{{ include "qdp.makesRoles" . }}{{ end -}}
{{- end }}

{{/* The LabelSelector as kubectl's --selector takes it. One with no terms gives nothing, and means all namespaces. */}}
{{- define "qdp.namespaceSelector" -}}
{{- $terms := list -}}
{{- range $key, $value := (.Values.watchNamespaceSelector).matchLabels -}}
{{- $terms = append $terms (printf "%s=%s" $key $value) -}}
{{- end -}}
{{- range (.Values.watchNamespaceSelector).matchExpressions -}}
{{- if .values -}}
{{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) -}}
{{- else -}}
{{- $terms = append $terms (printf "%s%s" (eq .operator "Exists" | ternary "" "!") .key) -}}
{{- end -}}
{{- end -}}
{{- join "," $terms -}}
{{- end }}

{{/*
A tenant can copy KubeRay's labels, but not its ClusterRoleBinding. `helm template` looks nothing up. A lookup that is
forbidden fails the install, so it is tried only for a release that makes a ClusterRole.
*/}}
{{- define "qdp.kuberayNamespace" -}}
{{- if .Values.kuberay.namespace -}}
{{- .Values.kuberay.namespace -}}
{{- else if or (include "qdp.makesUserRoles" .) (and (include "qdp.makesRoles" .) (not .Values.watchNamespaces)) -}}
{{- $subjects := (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "kuberay-operator").subjects | default list -}}
{{- if eq (len $subjects) 1 -}}
{{- (first $subjects).namespace | default "" -}}
{{- end -}}
{{- end -}}
{{- end }}
