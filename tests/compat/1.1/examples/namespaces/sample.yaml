apiVersion: v1
kind: Namespace
metadata: { name: checkout }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: prices, namespace: checkout }
data: { currency: EUR }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: Namespace
  metadata: { name: checkout, labels: { team: shop } }
