pipelines:
  feed:
    plugin: changes
    watch: [{ kind: Secret }]
    allow: { secrets: redacted }
    state: { dir: ./state }
  rollout:
    plugin: rollout
    allow:
      secrets: redacted
      patch: [{ kind: Deployment, fields: [spec.template.metadata.annotations] }]
    state: { dir: ./state }
