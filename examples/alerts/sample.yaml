apiVersion: v1
kind: Pod
metadata: { name: web-1, namespace: shop, creationTimestamp: "2025-03-01T12:00:00Z" }
status: { phase: Pending }
---
apiVersion: v1
kind: Pod
metadata: { name: web-2, namespace: shop, creationTimestamp: "2025-03-01T12:00:00Z" }
status: { phase: Running }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: forgotten, namespace: shop }
status: { notAfter: "2025-03-10T00:00:00Z" }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: renewed, namespace: shop }
status: { notAfter: "2099-01-01T00:00:00Z" }
