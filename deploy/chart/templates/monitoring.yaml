{{- if include "informlet.enabled" . }}
{{- if (.Values.serviceMonitor).enabled }}
{{- $metadata := include "informlet.metadata" . | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge $metadata (pick .Values.serviceMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "informlet.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      {{- /* A plugin's `namespace` is its object's, and must not give way to the Pod's. */}}
      honorLabels: true
      {{- range $key, $value := omit .Values.serviceMonitor "enabled" "labels" }}
      {{- with $value }}{{ dict $key . | toYaml | nindent 6 }}{{ end }}
      {{- end }}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
{{- $metadata := include "informlet.metadata" . | fromYaml }}
{{- /* With a ServiceMonitor, `job` is the name of the Service. */}}
{{- $own := printf `namespace="%s",job="%s"` .Release.Namespace $metadata.name }}
{{- $alerts := .Files.Get "alerts.yaml" | fromYaml }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- $scoped := regexReplaceAll `informlet_[a-z_]+` .expr (printf "${0}{%s}" $own) | replace "}{" "," }}
{{- $_ := set . "expr" $scoped }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- merge $metadata (pick .Values.prometheusRule "labels") | toYaml | nindent 2 }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- end }}
