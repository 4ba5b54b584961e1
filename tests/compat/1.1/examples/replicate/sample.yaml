apiVersion: v1
kind: ConfigMap
metadata: { namespace: infra, name: ca-bundle }
data: { ca.crt: the first certificate }
---
apiVersion: v1
kind: Namespace
metadata: { name: shop, labels: { ca-bundle: "true" } }
---
apiVersion: v1
kind: Namespace
metadata: { name: sandbox }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: ConfigMap
  metadata: { namespace: infra, name: ca-bundle }
  data: { ca.crt: the second certificate }
