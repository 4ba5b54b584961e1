pipelines:
  database:
    plugin: ./database.wasm
    watch:
      - { kind: Database, apiVersion: example.com/v1, namespaces: ["."] }
      - { kind: Secret, namespaces: ["."] }
    allow:
      apply: [{ kind: Secret }]
      patch: [{ kind: Database, apiVersion: example.com/v1, fields: [status] }]
      finalize: [{ kind: Database, apiVersion: example.com/v1 }]
      http:
        provider: { url: "http://127.0.0.1:8600/databases/" }
      secrets: values
