apiVersion: v1
kind: Namespace
metadata: { name: shop, labels: { team: sales }, annotations: { pods: "200" } }
---
apiVersion: v1
kind: Namespace
metadata: { name: sandbox }
