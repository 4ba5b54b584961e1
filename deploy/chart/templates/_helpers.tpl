{{/* Empty if a parent chart has turned this one off. Each template asks this first. */}}
{{- define "informlet.enabled" -}}
{{- /* `helm upgrade --reuse-values` puts an older chart's defaults in place of this one's. */}}
{{- range list "enabled" "drainSeconds" "validate" }}
{{- if not (hasKey $.Values .) }}
{{- fail (printf "the values lack %s; do not set it to null, and upgrade with --reset-then-reuse-values in place of --reuse-values" .) }}
{{- end }}
{{- end }}
{{- if .Values.enabled }}true{{ end }}
{{- end }}

{{- define "informlet.fullname" -}}
{{- if .Values.fullnameOverride }}
{{- .Values.fullnameOverride | trunc 63 | trimSuffix "-" }}
{{- else if .Values.nameOverride }}
{{- printf "%s-%s" .Release.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- else }}
{{- .Release.Name }}
{{- end }}
{{- end }}

{{- define "informlet.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default "informlet" | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "informlet.labels" -}}
{{ include "informlet.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* It ends with the labels, so more may follow. */}}
{{- define "informlet.metadata" -}}
name: {{ include "informlet.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "informlet.labels" . | nindent 2 }}
{{- end }}

{{- define "informlet.account" -}}
{{ .Values.serviceAccount.name | default (include "informlet.fullname" .) | quote }}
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

{{/* After the drain the last call may take 2 s, saving 3 s, and then the Leases are handed on. */}}
{{- define "informlet.gracePeriod" -}}
{{- $least := add .Values.drainSeconds 10 }}
{{- $given := .Values.terminationGracePeriodSeconds }}
{{- if kindIs "invalid" $given }}
{{- $least }}
{{- else if lt (int64 $given) $least }}
{{- fail (printf "terminationGracePeriodSeconds must be at least %d, to cover drainSeconds" $least) }}
{{- else }}
{{- int64 $given }}
{{- end }}
{{- end }}

{{/* Refuses values that are well-formed and cannot work. */}}
{{- define "informlet.checkValues" -}}
{{- include "informlet.checkQuotes" . }}
{{- if and .Values.plugins.configMap .Values.plugins.image }}
{{- fail "set plugins.configMap or plugins.image, not both" }}
{{- end }}
{{- if hasKey (.Values.files | default dict) "informlet.yaml" }}
{{- fail "give informlet.yaml as config, and not under files" }}
{{- end }}
{{- range .Values.extraArgs }}
{{- if hasPrefix "--drain" . }}{{ fail "set drainSeconds, and not --drain, so that the grace period follows" }}{{ end }}
{{- if regexMatch `^(-c|--(config|plugin-dir|dir|listen|log-format|log-level))(=|$)` . }}
{{- fail (printf "extraArgs has %s, which the chart sets itself" .) }}
{{- end }}
{{- end }}
{{- $config := include "informlet.config" . | fromYaml }}
{{- if $config.Error }}
{{- fail "config is not a YAML map; to give a file, use --set-file config=FILE" }}
{{- end }}
{{- range list $config.pipelines $config.dropIns }}
{{- range $name, $pipeline := . }}
{{- $allow := ($pipeline | default dict).allow }}
{{- if and (kindIs "map" $allow) (not (hasPrefix "/" (toString ($allow.dir | default "/")))) }}
{{- fail (printf "pipeline %s: a relative allow.dir would be in the read-only ConfigMap; use a folder under /out" $name) }}
{{- end }}
{{- $state := ($pipeline | default dict).state }}
{{- if and (kindIs "map" $state) $state.dir }}
{{- $takesLock := and $pipeline.plugin (ne (toString $pipeline.runOn) "leader") }}
{{- include "informlet.checkStateFolder" (dict "top" $ "name" $name "dir" $state.dir "takesLock" $takesLock) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Refuses a configuration that names a file beside itself which `files` lacks. */}}
{{- define "informlet.checkFiles" -}}
{{- $config := include "informlet.config" . | fromYaml }}
{{- $paths := list }}
{{- range $config.registries }}{{ $paths = append $paths (toString (.key | default "/")) }}{{ end }}
{{- range regexFindAll `"(fromFile|caFile|certFile|keyFile)":"[^"]+"` (toJson $config) -1 }}
{{- $paths = append $paths (index (splitList `"` .) 3) }}
{{- end }}
{{- /* Another volume may put files there too. */}}
{{- if not (contains `"/etc/informlet/` (toJson .Values.volumeMounts)) }}
{{- range $paths }}
{{- if not (or (isAbs .) (hasPrefix "../" (clean .)) (hasKey ($.Values.files | default dict) (clean .))) }}
{{- fail (printf "config names the file %s, and files has no %s" . (clean .)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
