apiVersion: v1
kind: ConfigMap
metadata: { name: settings, resourceVersion: "1" }
data: { colour: blue }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: { informlet.dev/rollout: "true" }
spec:
  template:
    spec:
      containers:
        - { name: web, image: "web:1", envFrom: [{ configMapRef: { name: settings } }] }
---
type: MODIFIED
object:
  apiVersion: v1
  kind: ConfigMap
  metadata: { name: settings, resourceVersion: "2" }
  data: { colour: green }
