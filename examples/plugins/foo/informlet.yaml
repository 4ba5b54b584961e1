pipelines:
  foo:
    plugin: ./foo.wasm
    watch:
      - { kind: Foo, apiVersion: example.com/v1, namespaces: ["."] }
    allow:
      apply: [{ kind: Deployment }]
      patch: [{ kind: Foo, apiVersion: example.com/v1, fields: [status] }]
      events: true
