# Keeps a catalog of the Deployments that are labelled catalog=true, and of their images.
pipelines:
  catalog:
    plugin: changes
    watch:
      - kind: Deployment
        labelSelector: catalog=true
        fields: [spec.template.spec.containers.image]
    config:
      webhook: catalog
      body: |
        { type, id: "\(.namespace)/\(.name)", images: [.object.spec.template.spec.containers[].image] }
    allow:
      http:
        catalog:
          url: http://127.0.0.1:8099/deployments
          headers: { Authorization: { fromEnv: CATALOG_AUTH } }
