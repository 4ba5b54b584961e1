{{- if and .Values.plugins.configMap .Values.plugins.image }}
{{- fail "set plugins.configMap or plugins.image, not both" }}
{{- end }}
{{- $config := include "informlet.config" . | fromYaml }}
{{- if $config.Error }}
{{- fail "config is not a YAML map; to give a file, use --set-file config=FILE" }}
{{- end }}
{{- range $name, $pipeline := merge dict ($config.pipelines | default dict) ($config.dropIns | default dict) }}
{{- if not (hasPrefix "/" (dig "allow" "dir" "/" $pipeline)) }}
{{- fail (printf "pipeline %s: a relative allow.dir would be in the read-only ConfigMap; use a folder under /out" $name) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "informlet.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "informlet.selector" . | nindent 6 }}
  # A new standby must have followed the leader for a while before that one may go.
  minReadySeconds: 10
  template:
    metadata:
      labels: {{- merge (include "informlet.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The host reads these two keys at its start only.
        informlet.dev/restart-on: {{ pick $config "xds" "lease" | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "informlet.account" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: informlet
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/informlet/informlet.yaml
            - --plugin-dir=/plugins
            - --dir=/out
            - --listen=:8080
            - --log-format=json
            - --log-level={{ .Values.logLevel }}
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          {{- range $key, $value := pick .Values "resources" "env" "envFrom" }}
          {{- with $value }}{{ dict $key . | toYaml | nindent 10 }}{{ end }}
          {{- end }}
          volumeMounts:
            - { name: config, mountPath: /etc/informlet, readOnly: true }
            - { name: out, mountPath: /out }
            {{- if or .Values.plugins.configMap .Values.plugins.image }}
            - { name: plugins, mountPath: /plugins, readOnly: true }
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: { name: {{ .Release.Name | quote }} }
        - name: out
          {{- .Values.out | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- with .Values.plugins.configMap }}
        - name: plugins
          configMap: { name: {{ . | quote }}, optional: true }
        {{- end }}
        {{- with .Values.plugins.image }}
        - name: plugins
          image: { reference: {{ . | quote }} }
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}{{ dict $key . | toYaml | nindent 6 }}{{ end }}
      {{- end }}
