# A WebApp becomes a Deployment, a Service and, if it names a host, an Ingress.
pipelines:
  webapp:
    plugin: generate
    watch: [{ kind: WebApp, apiVersion: example.com/v1, resource: webapps, namespaced: true }]
    config:
      objects:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: { name: &name "${.metadata.name}" }
          spec:
            replicas: ${.spec.replicas}
            selector: { matchLabels: &labels { example.com/webapp: *name } }
            template: { metadata: { labels: *labels }, spec: { containers: [{ name: web, image: "${.spec.image}" }] } }
        - apiVersion: v1
          kind: Service
          metadata: { name: *name }
          spec: { selector: *labels, ports: [{ port: 80, targetPort: 8080 }] }
        - $if: .spec.host
          apiVersion: networking.k8s.io/v1
          kind: Ingress
          metadata: { name: *name }
          spec:
            rules:
              - host: ${.spec.host}
                http: { paths: [{ path: /, pathType: Prefix, backend: { service: { name: *name, port: { number: 80 } } } }] }
      status:
        readyReplicas: ${get("Deployment"; .metadata.namespace; .metadata.name).status.readyReplicas // 0}
        url: ${get("Ingress"; .metadata.namespace; .metadata.name) // empty | "http://" + .spec.rules[0].host}
    allow:
      apply:
        - { kind: Deployment, namespaces: ["*"] }
        - { kind: Service, namespaces: ["*"] }
        - { kind: Ingress, namespaces: ["*"] }
      patch: [{ kind: WebApp, apiVersion: example.com/v1, namespaces: ["*"], fields: [status] }]
