{{/* What the chart must know of Leases and states. */}}

{{- define "informlet.leaseNamespace" -}}
{{- $given := (include "informlet.config" . | fromYaml).lease | default dict | dig "namespace" "." | toString }}
{{- ternary .Release.Namespace $given (eq $given ".") }}
{{- end }}

{{/* The value of the label informlet.dev/replicas. Releases of one name may keep their Leases in one namespace. */}}
{{- define "informlet.replicas" -}}
{{- $name := include "informlet.fullname" . }}
{{- if ne (include "informlet.leaseNamespace" .) .Release.Namespace }}
{{- $name = printf "%s.%s" $name .Release.Namespace }}
{{- end }}
{{- if gt (len $name) 63 }}
{{- $name = printf "%s%s" (trunc 55 $name) (sha256sum $name | trunc 8) }}
{{- end }}
{{- $name }}
{{- end }}

{{/*
The resources that the host may need for its own use, as a JSON list: leases, and secrets for a state.
The table in docs/reference/replicas.md also asks the plugin, which the chart cannot. So it takes a plugin
that is not bundled to act, and not to reconcile.
*/}}
{{- define "informlet.ownResources" -}}
{{- $config := include "informlet.config" . | fromYaml }}
{{- $pipelines := values ($config.pipelines | default dict) }}
{{- $hasDropped := or .Values.plugins.configMap .Values.plugins.image $config.dropIns }}
{{- range .Values.volumeMounts }}
{{- if hasPrefix "/plugins/" (printf "%s/" .mountPath) }}{{ $hasDropped = true }}{{ end }}
{{- end }}
{{- if $hasDropped }}{{ $pipelines = append $pipelines (dict "plugin" "dropped") }}{{ end }}
{{- $resources := ternary list (list "leases" "secrets") (empty $config.tenants) }}
{{- range compact $pipelines }}
{{- $grants := pick (.allow | default dict) "http" "nats" "apply" "patch" "subresources" "delete" "finalize" "events" | values | compact }}
{{- $isQuiet := has .plugin (list "endpoints" "expire" "files" "generate" "hosts" "metrics" "pods" "replicate" "rollout" "template") }}
{{- $remembers := and (eq (toString .plugin) "changes") (kindIs "map" .config) .config.at }}
{{- $acts := or $grants $remembers (eq (.delivery | default (ternary "latest" "every" $isQuiet)) "every") }}
{{- $inCluster := eq (toString .state) "cluster" }}
{{- $byDefault := and $acts (not .runOn) (not (kindIs "map" .state)) }}
{{- if or $inCluster $byDefault (eq (toString .runOn) "leader") }}
{{- $resources = append $resources "leases" }}
{{- if or $inCluster (and (not .state) (not (has .plugin (list "expire" "generate" "metrics" "replicate")))) }}
{{- $resources = append $resources "secrets" }}
{{- end }}
{{- end }}
{{- end }}
{{- $resources | uniq | toJson }}
{{- end }}

{{/* A new Pod is not ready while an old one has a state's folder locked, so the old one must go first. */}}
{{- define "informlet.defaultStrategy" -}}
{{- $config := include "informlet.config" . | fromYaml }}
{{- $takesLock := false }}
{{- range concat (values ($config.pipelines | default dict)) (values ($config.dropIns | default dict)) | compact }}
{{- if and (kindIs "map" .state) (ne (toString .runOn) "leader") }}{{ $takesLock = true }}{{ end }}
{{- end }}
{{- if $takesLock }}{ type: RollingUpdate, rollingUpdate: { maxSurge: 0, maxUnavailable: 100% } }{{ end }}
{{- end }}

{{/*
Refuses a state's folder that goes with the Pod, or that the replicas would lock each other out of. It takes
the chart's context as `top`, a `name`, a `dir`, and whether the pipeline is known to have no Lease as `takesLock`.
*/}}
{{- define "informlet.checkStateFolder" -}}
{{- $dir := printf "%s/" (clean (toString .dir)) }}
{{- $mount := dict "mountPath" "" "name" "" }}
{{- range (include "informlet.container" .top | fromYaml).volumeMounts }}
{{- if and (hasPrefix (printf "%s/" (clean .mountPath)) $dir) (gt (len .mountPath) (len $mount.mountPath)) }}
{{- $mount = . }}
{{- end }}
{{- end }}
{{- $lasts := false }}
{{- range include "informlet.volumes" .top | fromYamlArray }}
{{- if and (eq .name $mount.name) (omit . "name" "emptyDir" "ephemeral" "configMap" "secret" "projected" "downwardAPI" "image") }}
{{- $lasts = true }}
{{- if and .persistentVolumeClaim $.takesLock (gt (int $.top.Values.replicas) 1) }}
{{- fail (printf "pipeline %s: only one replica can lock its state.dir, and the others would never be ready; add `runOn: leader`, write `state: cluster`, or set replicas to 1" $.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $lasts }}
{{- fail (printf "pipeline %s: the state.dir %s is on no volume that outlives the Pod, so each Pod would start from nothing; write `state: cluster`, or name a folder on a persistentVolumeClaim" .name (toString .dir)) }}
{{- end }}
{{- end }}
