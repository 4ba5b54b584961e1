# Gauges for cert-manager's Certificates. Run it with --listen, and have Prometheus scrape /metrics there.
pipelines:
  certificates:
    plugin: metrics
    watch: [{ kind: Certificate, apiVersion: cert-manager.io/v1, resource: certificates, namespaced: true }]
    config:
      gauges:
        certificate_expiry_seconds:
          help: When the certificate expires, in seconds since 1970.
          value: ".status.notAfter // empty | timestamp"
          labels: { issuer: "${.spec.issuerRef.name}" }
        certificate_condition:
          help: 1 if the condition is True, and otherwise 0.
          each: .status.conditions
          value: $item.status
          labels: { type: "${$item.type}" }
