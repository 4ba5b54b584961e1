apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: web, namespace: shop }
spec: { secretName: web-tls, dnsNames: [shop.example.com], issuerRef: { name: public } }
status:
  notAfter: "2030-03-01T12:00:00Z"
  conditions:
    - { type: Ready, status: "True", reason: Ready }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: api, namespace: shop }
spec: { secretName: api-tls, dnsNames: [api.example.com], issuerRef: { name: public } }
status:
  conditions:
    - { type: Ready, status: "False", reason: DoesNotExist }
    - { type: Issuing, status: "True", reason: DoesNotExist }
