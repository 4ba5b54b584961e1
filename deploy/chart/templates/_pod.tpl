{{/* What the host's Pod shares with the one that validates its configuration. */}}

{{- define "informlet.image" -}}
{{- $image := .Values.image }}
{{- $repository := $image.repository }}
{{- with (.Values.global).imageRegistry }}
{{- $path := regexReplaceAll `^([^/]*[.:][^/]*|localhost)/` $repository "" }}
{{- $repository = printf "%s/%s" (trimSuffix "/" .) $path }}
{{- end }}
{{- if $image.digest }}
{{- $repository }}@{{ $image.digest }}
{{- else }}
{{- /* As text, since `default` would take the tag 0 for none. */}}
{{- $repository }}:{{ list $image.tag | join "" | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/* Empty unless plugins may come from a registry. */}}
{{- define "informlet.pulls" -}}
{{- $config := include "informlet.config" . }}
{{- if or (contains "oci://" $config) (fromYaml $config).registries .Values.plugins.cache }}true{{ end }}
{{- end }}

{{/* Tenants get half of the limit, and the other half must be enough to compile a plugin that one of them names. */}}
{{- define "informlet.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if eq (toJson ($resources.limits).memory) `""` }}
{{- $_ := set $resources.limits "memory" (ternary "512Mi" "1Gi" (empty (include "informlet.hasTenants" .))) }}
{{- end }}
{{- toYaml $resources }}
{{- end }}

{{/* The host's container, less its arguments, ports and probes. */}}
{{- define "informlet.container" -}}
{{- $env := .Values.env | default list }}
{{- $own := dict "INFORMLET_RELEASE" (dict "value" (include "informlet.replicas" .)) }}
{{- $_ := set $own "POD_NAME" (dict "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
{{- if include "informlet.pulls" . }}{{ $_ := set $own "INFORMLET_CACHE_DIR" (dict "value" "/var/cache/plugins/informlet") }}{{ end }}
{{- if .Values.plugins.pullSecret }}{{ $_ := set $own "DOCKER_CONFIG" (dict "value" "/etc/registry-login") }}{{ end }}
{{- range $env }}{{ $_ := unset $own .name }}{{ end }}
{{- range $name, $variable := $own }}{{ $env = append $env (set $variable "name" $name) }}{{ end -}}
name: informlet
image: {{ include "informlet.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml (.Values.securityContext | default dict) | nindent 2 }}
{{- range $key, $value := dict "resources" (include "informlet.resources" . | fromYaml) "env" $env "envFrom" .Values.envFrom }}
{{- with $value }}{{ dict $key . | toYaml | nindent 0 }}{{ end }}
{{- end }}
volumeMounts:
  - { name: config, mountPath: /etc/informlet, readOnly: true }
  - { name: out, mountPath: /out }
  {{- if or .Values.plugins.configMap .Values.plugins.image }}
  - { name: plugins, mountPath: /plugins, readOnly: true }
  {{- end }}
  {{- if include "informlet.pulls" . }}
  - { name: plugin-cache, mountPath: /var/cache/plugins }
  {{- end }}
  {{- if .Values.plugins.pullSecret }}
  - { name: registry-login, mountPath: /etc/registry-login, readOnly: true }
  {{- end }}
  {{- with .Values.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* The volumes of that container, as a list. */}}
{{- define "informlet.volumes" -}}
- name: config
  configMap: { name: {{ include "informlet.fullname" . | quote }} }
- name: out
  {{- .Values.out | default (dict "emptyDir" dict) | toYaml | nindent 2 }}
{{- with .Values.plugins.configMap }}
- name: plugins
  configMap: { name: {{ . | quote }}, optional: true }
{{- end }}
{{- with .Values.plugins.image }}
- name: plugins
  image: { reference: {{ . | quote }} }
{{- end }}
{{- if include "informlet.pulls" . }}
- name: plugin-cache
  {{- .Values.plugins.cache | default (dict "emptyDir" dict) | toYaml | nindent 2 }}
{{- end }}
{{- with .Values.plugins.pullSecret }}
- name: registry-login
  secret: { secretName: {{ . | quote }}, items: [{ key: .dockerconfigjson, path: config.json }] }
{{- end }}
{{- with .Values.volumes }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end }}

{{/* The keys of a Pod's spec that say where it runs, and as whom. */}}
{{- define "informlet.placement" -}}
securityContext: {{- toYaml (.Values.podSecurityContext | default dict) | nindent 2 }}
{{- $secrets := list }}
{{- range concat ((.Values.global).imagePullSecrets | default list) (.Values.imagePullSecrets | default list) }}
{{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" | merge (dict "imagePullSecrets" (uniq $secrets)) }}
{{- with $value }}{{ dict $key . | toYaml | nindent 0 }}{{ end }}
{{- end }}
{{- end }}
