{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "informlet.account" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "informlet.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
{{- end }}
{{- $name := printf "%s:%s" .Release.Namespace .Release.Name }}
{{- range $kind, $rules := dict "ClusterRole" .Values.rbac.clusterRules "Role" .Values.rbac.rules }}
{{- if $rules }}
{{- $metadata := dict "name" $name "labels" (include "informlet.labels" $ | fromYaml) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $.Release.Namespace }}{{ end }}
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
