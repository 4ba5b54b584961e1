{{/*
A hook, which runs before anything of the release changes. The Secrets, ConfigMaps and claims that the
host's Pod uses may be made by this same release, and a claim may be in use on another node. So here each
is optional or is replaced by an empty folder, and `validate` passes over what it then lacks.
*/}}
{{- if and (include "informlet.enabled" .) .Values.validate.enabled }}
{{- include "informlet.checkFiles" . }}
{{- $name := printf "%s-validate" (include "informlet.fullname" . | trunc 54 | trimSuffix "-") }}
{{- $labels := include "informlet.labels" . | fromYaml }}
{{- /* The Service and the disruption budget must not take this Pod for a host. */}}
{{- $_ := set $labels "app.kubernetes.io/name" "informlet-validate" }}

{{- $container := include "informlet.container" . | fromYaml }}
{{- /* Whether the host may be given a file or a variable that this Pod is not. Annotations can inject them. */}}
{{- $mayLack := or .Values.volumes .Values.out .Values.envFrom .Values.plugins.configMap }}
{{- $mayLack = or $mayLack .Values.initContainers .Values.extraContainers .Values.podAnnotations .Values.serviceAccount.annotations }}
{{- $mayLack = or $mayLack (contains "/run/secrets/" (include "informlet.config" .)) }}
{{- with .Values.plugins.pullSecret }}
{{- $mayLack = or $mayLack (not (lookup "v1" "Secret" $.Release.Namespace .)) }}
{{- end }}
{{- $references := list }}
{{- range $container.envFrom }}{{ $references = concat $references (list .secretRef .configMapRef) }}{{ end }}
{{- range $container.env }}
{{- with .valueFrom }}{{ $references = concat $references (list .secretKeyRef .configMapKeyRef) }}{{ end }}
{{- end }}
{{- range .Values.env }}{{ $mayLack = or $mayLack .valueFrom }}{{ end }}
{{- $volumes := list (dict "name" "config" "configMap" (dict "name" $name)) }}
{{- range include "informlet.volumes" . | fromYamlArray | rest }}
{{- $references = concat $references (list .secret .configMap) }}
{{- $volumes = append $volumes (ternary (dict "name" .name "emptyDir" dict) . (empty (or .secret .configMap .image))) }}
{{- end }}
{{- range compact $references }}{{ $_ := set . "optional" true }}{{ end }}
{{- /* A file that is mounted alone, and is not there, would be an empty folder. */}}
{{- $mounts := list }}
{{- range $container.volumeMounts }}
{{- if or (eq .name "config") (not (or .subPath .subPathExpr)) }}{{ $mounts = append $mounts . }}{{ end }}
{{- end }}
{{- $_ := set $container "volumeMounts" $mounts }}

{{- /* Dropped plugins are left out, since one that is refused does not keep the host from starting. */}}
{{- $text := include "informlet.config" . }}
{{- if not (or (fromYaml $text).pipelines (fromYaml $text).tenants) }}{{ $text = set (fromYaml $text) "pipelines" dict | toYaml }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data: {{- merge (dict "informlet.yaml" $text) (.Values.files | default dict) | toYaml | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  {{- /* A Pod that cannot be scheduled, or whose image cannot be pulled, never fails by itself. */}}
  activeDeadlineSeconds: {{ .Values.validate.activeDeadlineSeconds | default 240 | int }}
  template:
    metadata:
      labels: {{- merge dict $labels (omit (.Values.podLabels | default dict) "sidecar.istio.io/inject") | toYaml | nindent 8 }}
      {{- /* A service mesh's sidecar would keep the Job from ending. */}}
      {{- $noMesh := dict "sidecar.istio.io/inject" "false" "linkerd.io/inject" "disabled" }}
      annotations: {{- merge dict (.Values.validate.podAnnotations | default dict) $noMesh | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- /* An account that is there already may have the secrets to pull the image with. */}}
      {{- $account := .Values.serviceAccount.name | default (include "informlet.fullname" .) }}
      {{- if and (not .Values.serviceAccount.create) (lookup "v1" "ServiceAccount" .Release.Namespace $account) }}
      serviceAccountName: {{ quote $account }}
      {{- end }}
      containers:
        - {{ toYaml $container | indent 10 | trim }}
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - validate
            - --config=/etc/informlet/informlet.yaml
            {{- if $mayLack }}
            - --skip-missing
            {{- end }}
      volumes: {{- toYaml $volumes | nindent 8 }}
      {{- include "informlet.placement" . | nindent 6 }}
      {{- with (.Values.affinity).nodeAffinity }}
      affinity:
        nodeAffinity: {{- toYaml . | nindent 10 }}
      {{- end }}
{{- end }}
