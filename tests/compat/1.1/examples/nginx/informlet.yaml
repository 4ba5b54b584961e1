# nginx's whole configuration, from Ingresses, Services and EndpointSlices.
pipelines:
  nginx:
    plugin: template
    watch:
      - kind: Ingress
        fields: [spec.rules, 'metadata.annotations."nginx.example.com/max-body-size"']
      - kind: Service
        fields: [spec.ports.name, spec.ports.port]
      - kind: EndpointSlice
        fields: [metadata.labels."kubernetes.io/service-name", addressType, ports, endpoints.addresses, endpoints.conditions.ready]
    config:
      file: nginx.conf
      template: { fromFile: ./nginx.conf.j2 }
      vars: { listen: "127.0.0.1:8000" }
    allow: { dir: ./out }
    debounce: 1s
    check: { command: [nginx, -p, ., -e, stderr, -q, -t, -c, "{file}"] }
    reload: { command: [nginx, -p, ., -e, stderr, -c, out/nginx.conf, -s, reload] }
