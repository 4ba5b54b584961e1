pipelines:
  frozen:
    plugin: ./handler.wasm
    filters: [{ plugin: ./filter.wasm }]
    allow:
      dir: ./out
      xds: true
      http: { hook: { url: "http://127.0.0.1:9/hook" } }
      apply: [{ kind: ConfigMap, namespaces: [default] }]

xds: { listen: "127.0.0.1:0" }
