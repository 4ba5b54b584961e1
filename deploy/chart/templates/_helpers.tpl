{{- define "informlet.selector" -}}
app.kubernetes.io/name: informlet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "informlet.labels" -}}
{{ include "informlet.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "informlet.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "informlet.labels" . | nindent 2 }}
{{- end }}

{{- define "informlet.account" -}}
{{ .Values.serviceAccount.name | default .Release.Name | quote }}
{{- end }}

{{- define "informlet.config" -}}
{{- $config := .Values.config | default "pipelines: {}" }}
{{- if kindIs "string" $config }}{{ $config }}{{ else }}{{ toYaml $config }}{{ end }}
{{- end }}

{{/* Empty if there is no xDS server, or if only this Pod can reach it. */}}
{{- define "informlet.xdsPort" -}}
{{- $listen := include "informlet.config" . | fromYaml | dig "xds" "listen" "" }}
{{- if not (regexMatch `^(127\.|\[::1\])` $listen) }}{{ regexFind "[0-9]+$" $listen }}{{ end }}
{{- end }}
