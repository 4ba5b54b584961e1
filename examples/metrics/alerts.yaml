groups:
  - name: certificates
    rules:
      - alert: CertificateExpiresSoon
        expr: max by (namespace, name) (informlet_plugin_certificate_expiry_seconds) - time() < 14 * 86400
      - alert: CertificateNotReady
        expr: max by (namespace, name) (informlet_plugin_certificate_condition{type="Ready"}) == 0
        for: 15m
