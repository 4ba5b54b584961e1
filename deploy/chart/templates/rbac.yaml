{{- if include "informlet.enabled" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "informlet.account" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "informlet.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
{{- end }}
{{- /* The rules by namespace, and under "" for the whole cluster. */}}
{{- $roles := deepCopy (.Values.rbac.namespaceRules | default dict) }}
{{- $_ := set $roles .Release.Namespace (concat (.Values.rbac.rules | default list) (get $roles .Release.Namespace | default list)) }}
{{- $_ := set $roles "" .Values.rbac.clusterRules }}
{{- /* The values of release 1.1, which `--reuse-values` keeps, have no such key. */}}
{{- if ne (toString .Values.rbac.automatic) "false" }}
{{- $namespace := include "informlet.leaseNamespace" . }}
{{- range include "informlet.ownResources" . | fromJsonArray }}
{{- $rule := dict "apiGroups" (list (ternary "coordination.k8s.io" "" (eq . "leases"))) "resources" (list .) }}
{{- $_ := set $rule "verbs" (list "create" "delete" "get" "list" "patch" "update" "watch") }}
{{- $_ := set $roles $namespace (append (get $roles $namespace | default list) $rule) }}
{{- end }}
{{- if include "informlet.hasTenants" . }}
{{- $_ := set $roles "" (concat (.Values.rbac.clusterRules | default list) (include "informlet.rulesForTenants" . | fromYamlArray)) }}
{{- end }}
{{- end }}
{{- $name := printf "%s:%s" .Release.Namespace (include "informlet.fullname" .) }}
{{- range $namespace, $rules := $roles }}
{{- if $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $name "labels" (include "informlet.labels" $ | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }} }
subjects:
  - kind: ServiceAccount
    name: {{ include "informlet.account" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
