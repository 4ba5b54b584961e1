pipelines:
  feed:
    plugin: changes
    watch: [{ kind: ConfigMap, namespaces: [frozen-owed], fields: [data] }]
    state: cluster
