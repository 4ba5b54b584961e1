# CoreDNS answers for NODE.nodes.internal, from a hosts file that informlet keeps beside it.
apiVersion: v1
kind: Namespace
metadata:
  name: node-dns
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: node-dns, namespace: node-dns }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: node-dns }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: node-dns }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-dns }
subjects:
  - { kind: ServiceAccount, name: node-dns, namespace: node-dns }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: node-dns, namespace: node-dns }
data:
  informlet.yaml: |
    pipelines:
      node-hosts:
        plugin: hosts
        config: { domain: nodes.internal }
        allow: { dir: /out }
  Corefile: |
    nodes.internal:1053 {
        errors
        health :8081
        ready :8181
        hosts /out/hosts {
            ttl 10
            reload 1s
        }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: node-dns, namespace: node-dns }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: node-dns }
  template:
    metadata:
      labels: { app.kubernetes.io/name: node-dns }
    spec:
      serviceAccountName: node-dns
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      # As a sidecar with a startup probe, it has written the file before CoreDNS starts.
      initContainers:
        - name: informlet
          restartPolicy: Always
          image: informlet:1.1.0
          args: [run, --config=/etc/node-dns/informlet.yaml, "--listen=:8080", --log-format=json]
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { cpu: 500m, memory: 192Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/node-dns, readOnly: true }
            - { name: out, mountPath: /out }
      containers:
        - name: coredns
          image: coredns/coredns:1.12.4
          args: [-conf, /etc/node-dns/Corefile]
          ports:
            - { name: dns, containerPort: 1053, protocol: UDP }
            - { name: dns-tcp, containerPort: 1053, protocol: TCP }
          livenessProbe:
            httpGet: { path: /health, port: 8081 }
          readinessProbe:
            httpGet: { path: /ready, port: 8181 }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { cpu: 500m, memory: 192Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The CoreDNS binary carries this capability, and does not start without it.
            capabilities: { drop: [ALL], add: [NET_BIND_SERVICE] }
          volumeMounts:
            - { name: config, mountPath: /etc/node-dns, readOnly: true }
            - { name: out, mountPath: /out, readOnly: true }
      volumes:
        - { name: config, configMap: { name: node-dns } }
        - { name: out, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: node-dns, namespace: node-dns }
spec:
  selector: { app.kubernetes.io/name: node-dns }
  ports:
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP }
