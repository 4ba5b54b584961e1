pipelines:
  rollout:
    plugin: rollout
    allow:
      secrets: redacted
      patch:
        - { kind: Deployment, fields: [spec.template.metadata.annotations] }
        - { kind: StatefulSet, fields: [spec.template.metadata.annotations] }
        - { kind: DaemonSet, fields: [spec.template.metadata.annotations] }
