# The cluster's Events to Loki's push API, over mutual TLS and through a proxy.
pipelines:
  events:
    plugin: changes
    watch:
      - kind: Event
        fields: [involvedObject, type, reason, message, count, series, lastTimestamp, eventTime, metadata.creationTimestamp]
    config:
      # An Event is deleted when it expires, which is no news.
      types: [added, updated]
      webhook: loki
      batch: 100
      vars: { cluster: production }
      body: { fromFile: ./push.jq }
    debounce: 1s
    allow:
      http:
        loki:
          url: https://loki.example.com/loki/api/v1/push
          tls: { caFile: ./tls/ca.crt, certFile: ./tls/tls.crt, keyFile: ./tls/tls.key }
          proxy: env
