apiVersion: v1
kind: Namespace
metadata: { name: store, labels: { team: shop } }
---
apiVersion: v1
kind: Pod
metadata:
  namespace: store
  name: web-1
  labels: { app: web }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: 5c1f, controller: true }]
---
apiVersion: v1
kind: Node
metadata: { name: node-a, labels: { pool: batch } }
---
type: ADDED
object:
  apiVersion: v1
  kind: Event
  metadata: { namespace: store, name: web-1.17a }
  involvedObject: { kind: Pod, namespace: store, name: web-1 }
  type: Warning
  reason: BackOff
  message: Back-off restarting failed container web
---
type: ADDED
object:
  apiVersion: v1
  kind: Event
  metadata: { namespace: default, name: node-a.17b }
  involvedObject: { kind: Node, name: node-a }
  type: Warning
  reason: Rebooted
  message: Node node-a has been rebooted
