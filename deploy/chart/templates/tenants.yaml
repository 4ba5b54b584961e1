{{- if and (include "informlet.enabled" .) (include "informlet.hasTenants" .) }}
{{- $labels := include "informlet.labels" . | fromYaml }}
{{- /* It is a template, since Helm never upgrades what is in the folder `crds`, and installs that for everyone. */}}
{{- if include "informlet.ownsCrd" . }}
{{- $crd := .Files.Get "pipeline-crd.yaml" | fromYaml }}
{{- /* To delete the definition would delete every team's Pipelines. */}}
{{- $kept := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := merge $crd.metadata (dict "labels" $labels "annotations" $kept) }}
{{ toYaml $crd }}
{{- end }}
{{- /*
Whoever has `edit` can already act as any ServiceAccount of the namespace, so a Pipeline gives them no right in
the cluster that they lack. Neither role can write a Pipeline's status.
*/}}
{{- $view := list "get" "list" "watch" }}
{{- range $role, $verbs := dict "view" $view "edit" (concat $view (list "create" "update" "patch" "delete" "deletecollection")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s:%s-pipelines" $.Release.Namespace (include "informlet.fullname" $) $role | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
    {{- if ne (toString $.Values.rbac.aggregate) "false" }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- end }}
rules:
  - { apiGroups: [informlet.dev], resources: [pipelines], verbs: {{ toJson $verbs }} }
{{- end }}
{{- end }}
