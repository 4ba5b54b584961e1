apiVersion: v1
kind: Node
metadata: { name: node-a }
status:
  addresses:
    - { type: InternalIP, address: 192.0.2.1 }
    - { type: InternalIP, address: "2001:db8::1" }
---
apiVersion: v1
kind: Node
metadata: { name: node-b }
status:
  addresses: [{ type: InternalIP, address: 192.0.2.2 }]
---
type: MODIFIED
object:
  apiVersion: v1
  kind: Node
  metadata: { name: node-b }
  status:
    addresses: [{ type: InternalIP, address: 192.0.2.3 }]
