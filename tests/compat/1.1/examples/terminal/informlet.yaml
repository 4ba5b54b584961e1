# For `informlet run -c informlet.yaml --output text`: what people change in workloads, without their status.
pipelines:
  workloads:
    plugin: changes
    watch:
      - { kind: Deployment, fields: [spec] }
      - { kind: StatefulSet, fields: [spec] }
    config: { skipInitial: true }
