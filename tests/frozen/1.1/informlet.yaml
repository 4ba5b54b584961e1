pipelines:
  feed:
    plugin: changes
    watch:
      - { kind: ConfigMap, namespaces: ["."], fields: [data, metadata.labels."app.kubernetes.io/name"] }
      - { kind: Secret, namespaces: ["."] }
    filters:
      - { plugin: filter, config: { excludes: ['.metadata.name == "filtered"'] } }
    allow: { secrets: values }
    state: { dir: ./state }
