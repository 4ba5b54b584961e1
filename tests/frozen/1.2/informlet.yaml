pipelines:
  frozen:
    plugin: ./imports.wasm
    runOn: all
    allow:
      dir: ./out
      xds: true
      http: { hook: { url: "http://127.0.0.1:9/hook" } }
      apply: [{ kind: ConfigMap }]
      patch: [{ kind: Pod, fields: [metadata.labels, status] }]
      delete: [{ kind: Pod }]
      subresources: [{ kind: Pod, names: [eviction] }]
      events: true

xds: { listen: "127.0.0.1:0" }
