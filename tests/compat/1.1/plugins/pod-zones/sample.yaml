apiVersion: v1
kind: Node
metadata: { name: node-a, labels: { topology.kubernetes.io/zone: east } }
---
apiVersion: v1
kind: Node
metadata: { name: node-b }
---
apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: web-1 }
spec: { nodeName: node-a }
---
apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: web-2 }
spec: { nodeName: node-b }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: Node
  metadata: { name: node-b, labels: { topology.kubernetes.io/zone: west } }
