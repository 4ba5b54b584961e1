apiVersion: v1
kind: Node
metadata: { name: worker-1 }
spec:
  taints: [{ key: example.com/gpu, effect: NoSchedule }]
---
apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: web }
spec: { nodeName: worker-1 }
---
apiVersion: v1
kind: Pod
metadata: { namespace: shop, name: elsewhere }
spec: { nodeName: worker-2 }
---
apiVersion: v1
kind: Pod
metadata:
  namespace: kube-system
  name: logs
  ownerReferences: [{ apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: logs, controller: true }]
spec: { nodeName: worker-1 }
---
apiVersion: example.com/v1
kind: NodeDrain
metadata: { name: worker-1 }
spec: { reason: kernel-upgrade }
