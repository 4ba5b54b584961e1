# Values for Grafana's Helm chart, with informlet in place of the dashboard sidecar.
# Set `image` below to where you pushed informlet's image.

sidecar:
  dashboards: { enabled: false }

automountServiceAccountToken: true
rbac:
  namespaced: true
  extraRoleRules:
    - { apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch] }

dashboardProviders:
  informlet.yaml:
    apiVersion: 1
    providers:
      - name: informlet
        type: file
        options: { path: /tmp/dashboards, foldersFromFilesStructure: true }

# The sidecar's own folder, so that annotations with an absolute path keep working.
extraEmptyDirMounts:
  - { name: informlet-dashboards, mountPath: /tmp/dashboards }

extraContainerVolumes:
  - name: informlet-config
    configMap: { name: '{{ include "grafana.fullname" . }}-informlet' }
  # With admin.existingSecret, name that Secret here, and its keys under basicAuth.
  - name: informlet-admin
    secret: { secretName: '{{ include "grafana.fullname" . }}' }

extraContainers: |
  - name: informlet
    image: informlet:1.1.0
    args: [run, -c, /etc/informlet/informlet.yaml, --listen, "0.0.0.0:9091"]
    readinessProbe:
      httpGet: { path: /readyz, port: 9091 }
    resources:
      requests: { cpu: 10m, memory: 32Mi }
      limits: { memory: 256Mi }
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: { drop: [ALL] }
      seccompProfile: { type: RuntimeDefault }
    volumeMounts:
      - { name: informlet-config, mountPath: /etc/informlet, readOnly: true }
      - { name: informlet-admin, mountPath: /etc/grafana-admin, readOnly: true }
      - { name: informlet-dashboards, mountPath: /tmp/dashboards }

extraObjects:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: '{{ include "grafana.fullname" . }}-informlet'
    data:
      informlet.yaml: |
        pipelines:
          dashboards:
            plugin: files
            config: { labelSelector: grafana_dashboard, kinds: [ConfigMap, Secret] }
            allow: { dir: /tmp/dashboards, secrets: values }
            reload:
              url: http://127.0.0.1:3000/api/admin/provisioning/dashboards/reload
              method: POST
              basicAuth:
                username: { fromFile: /etc/grafana-admin/admin-user }
                password: { fromFile: /etc/grafana-admin/admin-password }
