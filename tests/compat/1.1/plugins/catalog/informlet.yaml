pipelines:
  catalog:
    plugin: ./catalog.wasm
    config: { api: api }
    watch: [{ kind: Namespace }]
    filters: [{ plugin: ./visible.wasm }]
    allow:
      dir: ./out
      xds: true
      http: { api: { url: "http://127.0.0.1:9/services" } }
      apply: [{ kind: ConfigMap }]

xds: { listen: "127.0.0.1:0" }
