# A copy of the ConfigMap infra/ca-bundle in each namespace labelled ca-bundle=true.
pipelines:
  ca-bundle:
    plugin: replicate
    config:
      kind: ConfigMap
      source: infra/ca-bundle
      namespaceSelector: ca-bundle=true
    allow:
      apply: [{ kind: ConfigMap, namespaces: ["*"] }]
