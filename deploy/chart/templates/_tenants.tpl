{{/* What the chart must know of Pipeline objects. */}}

{{- define "informlet.hasTenants" -}}
{{- if (include "informlet.config" . | fromYaml).tenants }}true{{ end }}
{{- end }}

{{/* The host's rules in the whole cluster, as `informlet rbac` prints them. */}}
{{- define "informlet.rulesForTenants" -}}
- { apiGroups: [""], resources: [namespaces], verbs: [list, watch] }
- { apiGroups: [""], resources: [serviceaccounts], resourceNames: [informlet-tenant], verbs: [impersonate] }
- { apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch] }
- { apiGroups: [informlet.dev], resources: [pipelines], verbs: [get, list, patch, watch] }
- { apiGroups: [informlet.dev], resources: [pipelines/status], verbs: [patch] }
{{- end }}

{{/*
Empty unless the definition of the kind Pipeline is this release's. A cluster has only one, and Helm fails on an
object that another release or kubectl has made.
*/}}
{{- define "informlet.ownsCrd" -}}
{{- if and (include "informlet.hasTenants" .) (ne (toString (.Values.crd).install) "false") }}
{{- $present := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "pipelines.informlet.dev" }}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $present }}
{{- if or (not $present) (and (eq $name .Release.Name) (eq $namespace .Release.Namespace)) }}true{{ end }}
{{- end }}
{{- end }}
