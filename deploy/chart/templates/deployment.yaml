{{- if include "informlet.enabled" . }}
{{- include "informlet.checkValues" . }}
{{- $config := include "informlet.config" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "informlet.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "informlet.selector" . | nindent 6 }}
  {{- with .Values.strategy | default (include "informlet.defaultStrategy" . | fromYaml) }}
  strategy: {{- toYaml . | nindent 4 }}
  {{- end }}
  template:
    metadata:
      labels: {{- merge (include "informlet.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The host reads these two keys at its start only.
        informlet.dev/restart-on: {{ pick $config "xds" "lease" | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "informlet.account" . }}
      terminationGracePeriodSeconds: {{ include "informlet.gracePeriod" . }}
      containers:
        - {{ include "informlet.container" . | indent 10 | trim }}
          args:
            - run
            - --config=/etc/informlet/informlet.yaml
            - --plugin-dir=/plugins
            - --dir=/out
            - --listen=:8080
            - --log-format=json
            - --log-level={{ .Values.logLevel }}
            - --drain={{ int .Values.drainSeconds }}s
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - { name: http, containerPort: 8080 }
            {{- with include "informlet.xdsPort" . }}
            - { name: xds, containerPort: {{ . }} }
            {{- end }}
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
            periodSeconds: 5
        {{- with .Values.extraContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes: {{- include "informlet.volumes" . | nindent 8 }}
      {{- include "informlet.placement" . | nindent 6 }}
      {{- range $key, $value := pick .Values "initContainers" "priorityClassName" "affinity" }}
      {{- with $value }}{{ dict $key . | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- $own := dict "labelSelector" (dict "matchLabels" (include "informlet.selector" $ | fromYaml)) }}
        {{- range . }}
        - {{ ternary . (merge dict . $own) (hasKey . "labelSelector") | toJson }}
        {{- end }}
      {{- end }}
{{- end }}
