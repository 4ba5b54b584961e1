pipelines:
  foo:
    plugin: ./foo.wasm
    watch:
      - { kind: Foo, apiVersion: example.com/v1, resource: foos, namespaced: true, namespaces: ["."] }
    allow:
      apply: [{ kind: Deployment }]
      patch: [{ kind: Foo, apiVersion: example.com/v1, fields: [status] }]
      events: true
