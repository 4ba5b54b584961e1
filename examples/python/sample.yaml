# Plain objects are there at the start. Those under `type` and `object` are later events.
apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: web, labels: { team: shop } }
spec: { containers: [{ name: web, image: "web:1" }] }
---
apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: debug }
spec: { containers: [{ name: shell, image: "shell:1" }] }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: Pod
  metadata: { namespace: shop, name: web, labels: { team: shop } }
  spec: { containers: [{ name: web, image: "web:2" }] }
---
type: DELETED
object:
  apiVersion: v1
  kind: Pod
  metadata: { namespace: shop, name: debug }
  spec: { containers: [{ name: shell, image: "shell:1" }] }
