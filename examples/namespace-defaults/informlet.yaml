# Each namespace with the label `team` gets a RoleBinding, a NetworkPolicy and a ResourceQuota.
pipelines:
  namespace-defaults:
    plugin: generate
    watch: [{ kind: Namespace, labelSelector: team }]
    config:
      objects:
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: RoleBinding
          metadata: { name: team }
          roleRef: { kind: ClusterRole, name: edit }
          subjects: [{ kind: Group, name: "team-${.metadata.labels.team}" }]
        - apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: { name: same-namespace }
          spec: { podSelector: {}, ingress: [{ from: [{ podSelector: {} }] }] }
        - apiVersion: v1
          kind: ResourceQuota
          metadata: { name: default }
          spec: { hard: { pods: '${.metadata.annotations.pods // "50"}' } }
    allow:
      apply:
        - { kind: RoleBinding, namespaces: ["*"], roles: [ClusterRole/edit] }
        - { kind: NetworkPolicy, namespaces: ["*"] }
        - { kind: ResourceQuota, namespaces: ["*"] }
