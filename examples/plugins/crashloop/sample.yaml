apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: web }
status:
  containerStatuses:
    - { name: web, state: { running: {} } }
    - { name: proxy, state: { running: {} } }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: Pod
  metadata: { namespace: shop, name: web }
  status:
    containerStatuses:
      - { name: web, state: { waiting: { reason: CrashLoopBackOff } } }
      - { name: proxy, state: { running: {} } }
