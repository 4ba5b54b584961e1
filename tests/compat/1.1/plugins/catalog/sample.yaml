apiVersion: v1
kind: Namespace
metadata: { name: default, labels: { team: sales } }
---
apiVersion: v1
kind: Service
metadata:
  name: web
  uid: web-uid
  resourceVersion: "7"
  generation: 2
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: { listed: "yes" }
  ownerReferences: [{ apiVersion: example.com/v1, kind: Shop, name: main, uid: shop-uid, controller: true }]
spec: { clusterIP: 10.0.0.1 }
---
apiVersion: v1
kind: Service
metadata: { name: db, labels: { listed: "yes" } }
spec: { clusterIP: 10.0.0.2 }
---
apiVersion: v1
kind: Service
metadata: { name: unlisted }
spec: { clusterIP: 10.0.0.3 }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: Service
  metadata: { name: db, labels: { listed: "yes" }, annotations: { hidden: "yes" } }
  spec: { clusterIP: 10.0.0.2 }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: Namespace
  metadata: { name: default, labels: { team: support } }
