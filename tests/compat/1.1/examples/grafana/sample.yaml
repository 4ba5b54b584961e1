apiVersion: v1
kind: ConfigMap
metadata:
  name: overview
  labels: { grafana_dashboard: "1" }
data:
  overview.json: |
    { "title": "Overview", "panels": [] }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: orders
  labels: { grafana_dashboard: "1" }
  annotations: { k8s-sidecar-target-directory: Shop }
data:
  orders.json: |
    { "title": "Orders", "panels": [] }
