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
