apiVersion: v1
kind: ConfigMap
metadata: {{- include "informlet.metadata" . | nindent 2 }}
data:
  informlet.yaml: {{ include "informlet.config" . | toYaml | indent 2 | trim }}
