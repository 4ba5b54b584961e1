apiVersion: apps/v1
kind: Deployment
metadata: { namespace: shop, name: web }
spec: { template: { spec: { containers: [{ name: web, image: "web:1" }] } } }
---
type: MODIFIED
object:
  apiVersion: apps/v1
  kind: Deployment
  metadata: { namespace: shop, name: web }
  spec: { template: { spec: { containers: [{ name: web, image: "web:2" }] } } }
