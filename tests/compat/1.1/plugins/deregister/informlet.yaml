pipelines:
  deregister:
    plugin: ./deregister.wasm
    watch: [{ kind: Service, namespaces: ["."] }]
    allow:
      finalize: [{ kind: Service }]
      http:
        catalog: { url: "http://127.0.0.1:8500/services/" }
