apiVersion: v1
kind: Service
metadata: { namespace: shop, name: web, labels: { team: red } }
spec: { ports: [{ port: 80 }] }
