apiVersion: v1
kind: Node
metadata: { name: node-a }
---
apiVersion: v1
kind: Node
metadata: { name: node-b }
---
type: DELETED
object:
  apiVersion: v1
  kind: Node
  metadata: { name: node-b }
