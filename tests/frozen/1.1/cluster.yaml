pipelines:
  feed:
    plugin: changes
    watch: [{ kind: ConfigMap, namespaces: [frozen], fields: [data] }]
    state: cluster
