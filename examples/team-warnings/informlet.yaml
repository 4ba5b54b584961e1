# Sends each Warning, with the labels and the owner of its object, to the team that its namespace names.
pipelines:
  team-warnings:
    plugin: changes
    watch:
      - kind: Event
        fieldSelector: type=Warning
        fields: [involvedObject, reason, message, count, series.count]
      - { kind: Namespace, lookup: true, fields: [metadata.labels] }
      - { kind: Pod, lookup: true, fields: [metadata.labels, metadata.ownerReferences] }
      - { kind: Node, lookup: true, fields: [metadata.labels, metadata.ownerReferences] }
    config:
      types: [added, updated]
      skipInitial: true
      webhook: '${get("Namespace"; .namespace).metadata.labels.team // "platform"}'
      body: |
        .namespace as $namespace | .object | .involvedObject as {$kind, $name}
        | (get($kind; $namespace; $name)? // {}).metadata as {$labels, $ownerReferences}
        | { reason, message, $kind, namespace: .involvedObject.namespace, $name, $labels,
            owner: ($ownerReferences[0] | if . then "\(.kind)/\(.name)" end) }
    allow:
      http:
        shop: { url: "http://127.0.0.1:8099/shop" }
        platform: { url: "http://127.0.0.1:8099/platform" }
