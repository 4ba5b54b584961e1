# HAProxy's backends for the Service web, and a signal when they change.
pipelines:
  haproxy:
    plugin: template
    watch:
      - kind: EndpointSlice
        namespaces: [default]
        labelSelector: kubernetes.io/service-name=web
        fields: [ports, endpoints.addresses, endpoints.conditions.ready]
    config:
      file: haproxy.cfg
      template: { fromFile: ./haproxy.cfg.j2 }
    allow: { dir: ./out }
    debounce: 1s
    reload: { pidFile: ./haproxy.pid, signal: SIGUSR2 }
