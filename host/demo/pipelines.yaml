# The pipelines that `informlet demo` runs. With no `allow.dir`, files are shown as diffs.
hosts:
  plugin: hosts
endpoints:
  plugin: endpoints
  config: { targets: ["web.shop:http"] }
rollouts:
  plugin: changes
  watch: [{ kind: Deployment, fields: [spec.template.spec.containers.image] }]
  filters:
    - plugin: filter
      config: { excludes: [.metadata.annotations.ignore] }
