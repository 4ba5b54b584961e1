pipelines:
  drain:
    plugin: ./drain.wasm
    allow:
      patch:
        - { kind: NodeDrain, apiVersion: example.com/v1, fields: [status] }
        - { kind: Node, fields: [spec.taints, spec.unschedulable] }
      subresources: [{ kind: Pod, namespaces: ["*"], names: [eviction] }]
      finalize: [{ kind: NodeDrain, apiVersion: example.com/v1 }]
