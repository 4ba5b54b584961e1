# Dashboards from labelled ConfigMaps. values.yaml runs the same, with Secrets too, beside Grafana in a cluster.
pipelines:
  dashboards:
    plugin: files
    config: { labelSelector: grafana_dashboard }
    allow: { dir: ./out }
    reload:
      url: http://127.0.0.1:3000/api/admin/provisioning/dashboards/reload
      method: POST
      basicAuth:
        username: { fromFile: ./admin/admin-user }
        password: { fromFile: ./admin/admin-password }
