apiVersion: apps/v1
kind: Deployment
metadata: { namespace: shop, name: web, labels: { catalog: "true" } }
spec: { template: { spec: { containers: [{ name: web, image: "web:1" }] } } }
