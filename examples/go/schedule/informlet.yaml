pipelines:
  schedule:
    plugin: ./schedule.wasm
    watch: [{ kind: Schedule, apiVersion: example.com/v1, namespaces: ["."] }]
    allow:
      apply: [{ kind: Job }]
      patch: [{ kind: Schedule, apiVersion: example.com/v1, fields: [status] }]
