apiVersion: v1
kind: Service
metadata: { name: web, labels: { example.com/catalog: "true" } }
spec: { clusterIP: 10.96.0.10, ports: [{ port: 80 }] }
---
type: DELETED
object:
  apiVersion: v1
  kind: Service
  metadata: { name: web, labels: { example.com/catalog: "true" } }
