# For the plugin `everything` with `operates`. The Services come in one batch, and the last change wakes only `wait`.
{ apiVersion: v1, kind: Service, metadata: { namespace: default, name: list, uid: lister } }
---
{ apiVersion: v1, kind: Service, metadata: { namespace: default, name: wait } }
---
{ apiVersion: v1, kind: Service, metadata: { namespace: default, name: write }, status: { old: 1 } }
---
{ apiVersion: v1, kind: Pod, metadata: { namespace: default, name: idle }, spec: { containers: [{ name: main }] } }
---
{ apiVersion: v1, kind: Pod, metadata: { namespace: default, name: labelled, labels: { app: web } } }
---
{ apiVersion: v1, kind: Pod, metadata: { namespace: other, name: placed, labels: { app: web } }, spec: { nodeName: far } }
---
apiVersion: v1
kind: Pod
metadata: { namespace: default, name: owned, ownerReferences: [{ apiVersion: v1, kind: Service, name: list, uid: lister }] }
---
{ apiVersion: apps/v1, kind: Deployment, metadata: { namespace: default, name: web }, spec: { replicas: 1 } }
---
{ apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: { name: good } }
---
{ apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: { name: bad } }
---
type: ADDED
object: { apiVersion: apps/v1, kind: Deployment, metadata: { namespace: default, name: late } }
