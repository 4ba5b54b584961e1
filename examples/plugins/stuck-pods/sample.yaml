apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: quick }
status: { phase: Pending }
---
apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: slow }
status: { phase: Pending }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: Pod
  metadata: { namespace: shop, name: quick }
  status: { phase: Running }
