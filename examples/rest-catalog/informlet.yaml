# Keeps an entry at services/TEAM/NAMESPACE/NAME for each Service that has the label `team`.
pipelines:
  rest-catalog:
    plugin: changes
    watch:
      - kind: Service
        labelSelector: team
        fields: [metadata.labels.team, spec.ports.port]
    config:
      webhook: catalog
      method: '${if .type == "deleted" then "DELETE" else "PUT" end}'
      path: "services/${.object.metadata.labels.team}/${.namespace}/${.name}"
      # With `null`, a DELETE has no body.
      body: |
        if .type == "deleted" then null
        else { host: "\(.name).\(.namespace).svc", ports: [.object.spec.ports[]?.port] } end
    allow:
      http:
        catalog:
          url: http://127.0.0.1:8099/v1
          headers: { Authorization: { fromEnv: CATALOG_AUTH } }
