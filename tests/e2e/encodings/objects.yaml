# Objects of each kind that the host reads from protobuf, and an autoscaler, with as many kinds of field as the server takes.
apiVersion: v1
kind: Pod
metadata:
  name: rich
  labels: { app: web, app.kubernetes.io/name: web, empty: "" }
  annotations:
    text: "<a href=\"x\">&amp;</a> \\ \b\f\n\r\t\x01 \u2028\u2029 é 日本 \U0001F600"
  finalizers: [example.com/keep]
  ownerReferences:
    - { apiVersion: apps/v1, kind: ReplicaSet, name: rich, uid: 5f1c0de0-0000-4000-8000-000000000001, controller: true, blockOwnerDeletion: false }
spec:
  hostname: web
  subdomain: shop
  hostUsers: true
  serviceAccountName: web
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 0
  nodeSelector: { disk: ssd }
  imagePullSecrets: [{ name: pull }]
  hostAliases: [{ ip: 10.0.0.9, hostnames: [db, db.local] }]
  dnsConfig: { nameservers: [10.0.0.10], options: [{ name: ndots, value: "" }, { name: rotate }] }
  os: { name: linux }
  readinessGates: [{ conditionType: example.com/gate }]
  securityContext:
    runAsUser: 0
    fsGroup: 2000
    supplementalGroups: [0, 1, 2147483647]
    sysctls: [{ name: net.ipv4.tcp_syncookies, value: "1" }]
    seccompProfile: { type: RuntimeDefault }
    seLinuxOptions: {}
  tolerations: [{ key: a, operator: Exists, effect: NoExecute, tolerationSeconds: -5 }, { operator: Exists }]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{ matchExpressions: [{ key: zone, operator: In, values: [a, b] }] }, {}]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - { weight: 5, podAffinityTerm: { topologyKey: zone, labelSelector: {}, namespaceSelector: {} } }
  topologySpreadConstraints:
    - { maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, minDomains: 2, labelSelector: { matchLabels: { app: web } } }
  volumes:
    - { name: empty, emptyDir: {} }
    - { name: memory, emptyDir: { medium: Memory, sizeLimit: 1500Mi } }
    - { name: settings, configMap: { name: rich, optional: false, defaultMode: 0, items: [{ key: a, path: a, mode: 256 }] } }
    - { name: host, hostPath: { path: /var/log } }
    - { name: driver, csi: { driver: example.com, volumeAttributes: { a: "" }, nodePublishSecretRef: { name: rich } } }
    - { name: picture, image: { reference: example.com/data:1 } }
    - { name: nothing, projected: {} }
    - name: projected
      projected:
        sources:
          - secret: { name: rich }
          - serviceAccountToken: { path: token, audience: api }
          - downwardAPI: { items: [{ path: cpu, resourceFieldRef: { containerName: main, resource: limits.cpu } }] }
    - name: claim
      ephemeral:
        volumeClaimTemplate:
          metadata: { labels: { a: b } }
          spec:
            accessModes: [ReadWriteOnce]
            storageClassName: ""
            resources: { requests: { storage: "1e9" } }
            dataSource: { kind: PersistentVolumeClaim, name: source }
  initContainers: [{ name: sidecar, image: sidecar:1, restartPolicy: Always }]
  containers:
    - name: main
      image: web:1
      command: [sh, -c, "a && b > c", ""]
      ports: [{ name: http, containerPort: 8080 }, { containerPort: 53, protocol: UDP, hostPort: 5353 }]
      envFrom: [{ prefix: A_, configMapRef: { name: rich } }, { secretRef: { name: rich, optional: true } }]
      env:
        - { name: EMPTY }
        - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
        - { name: KEY, valueFrom: { secretKeyRef: { name: rich, key: a } } }
      resources: { requests: { cpu: 0.25, memory: "0" }, limits: { cpu: 2, memory: 1Gi } }
      volumeMounts: [{ name: settings, mountPath: /etc/web, readOnly: true }]
      livenessProbe: { httpGet: { port: http, httpHeaders: [{ name: A, value: "" }] } }
      readinessProbe: { tcpSocket: { port: 8080 }, initialDelaySeconds: 3 }
      startupProbe: { grpc: { port: 9090 } }
      lifecycle: { preStop: { sleep: { seconds: 0 } }, postStart: { exec: { command: ["true"] } } }
      securityContext: { privileged: false, capabilities: { drop: [ALL] } }
    - { name: plain, image: plain:1 }
status:
  phase: Running
  observedGeneration: 1
  startTime: "1970-01-01T00:00:00Z"
  podIP: 10.0.0.1
  podIPs: [{ ip: 10.0.0.1 }, { ip: "fd00::1" }]
  conditions:
    - { type: Ready, status: "True", lastTransitionTime: "2026-01-02T03:04:05Z", observedGeneration: 1 }
    - { type: example.com/gate, status: "False" }
  containerStatuses:
    - name: main
      image: web:1
      imageID: ""
      ready: false
      started: false
      restartCount: 0
      allocatedResources: { cpu: 250m }
      user: { linux: { uid: 0, gid: 0 } }
      state: { running: {} }
      lastState: { terminated: { exitCode: -1, reason: Error, startedAt: "1969-12-31T23:59:59Z" } }
---
apiVersion: v1
kind: Pod
metadata: { name: bare }
spec: { containers: [{ name: main, image: web:1 }] }
---
apiVersion: v1
kind: Node
metadata: { name: rich, labels: { zone: a } }
spec:
  podCIDRs: [10.1.0.0/24]
  unschedulable: true
  taints: [{ key: a, effect: NoExecute, timeAdded: "2026-01-02T03:04:05Z" }, { key: b, value: c, effect: NoSchedule }]
status:
  capacity: { cpu: 4, memory: 16Gi, example.com/gpu: 0 }
  addresses: [{ type: InternalIP, address: 10.0.0.1 }, { type: Hostname, address: rich }]
  conditions: [{ type: Ready, status: "True", lastHeartbeatTime: "2026-01-02T03:04:05Z" }]
  daemonEndpoints: { kubeletEndpoint: { Port: 10250 } }
  nodeInfo: { kubeletVersion: v1.34.0, swap: { capacity: 1024 } }
  images: [{ names: ["web:1"], sizeBytes: 9007199254740993 }, { sizeBytes: 1 }]
  volumesAttached: [{ name: disk, devicePath: "" }]
  runtimeHandlers: [{ name: "", features: { userNamespaces: false } }]
---
apiVersion: v1
kind: Node
metadata: { name: bare }
---
apiVersion: v1
kind: Service
metadata: { name: rich }
spec:
  type: LoadBalancer
  selector: { app: web }
  sessionAffinity: ClientIP
  externalTrafficPolicy: Local
  loadBalancerSourceRanges: [10.0.0.0/8]
  trafficDistribution: PreferClose
  ports: [{ name: http, port: 80, targetPort: http, appProtocol: http }, { name: dns, port: 53, protocol: UDP }]
status:
  loadBalancer: { ingress: [{ ip: 192.0.2.1, ports: [{ port: 80, protocol: TCP }] }, { hostname: lb.example.com }] }
  conditions: [{ type: Ready, status: "True", reason: Up, message: "", lastTransitionTime: "2026-01-02T03:04:05Z" }]
---
apiVersion: v1
kind: Endpoints
metadata: { name: rich }
subsets:
  - addresses: [{ ip: 10.0.0.1, nodeName: rich, targetRef: { kind: Pod, name: rich } }]
    notReadyAddresses: [{ ip: 10.0.0.2, hostname: b }]
    ports: [{ port: 8080 }]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: { name: rich, labels: { kubernetes.io/service-name: rich } }
addressType: IPv4
ports: [{ port: 8080 }, { name: any }]
endpoints:
  - { addresses: [10.0.0.1], conditions: { ready: false, serving: true }, zone: a, hints: { forZones: [{ name: a }] } }
  - { addresses: [10.0.0.2] }
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: { name: bare }
addressType: IPv6
endpoints: []
ports: []
---
apiVersion: v1
kind: ConfigMap
metadata: { name: rich }
immutable: false
data: { a: "", b.json: "{\"a\": \"<\\u0026>\"}\n", Z: z }
binaryData: { bytes: AP8+/w==, none: "" }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: bare }
data: {}
---
apiVersion: v1
kind: Secret
metadata: { name: rich }
type: example.com/token
data: { a: aHVudGVyMg==, none: "" }
---
apiVersion: v1
kind: Event
metadata: { name: core }
involvedObject: { kind: Pod, namespace: default, name: rich, fieldPath: "spec.containers{main}" }
reason: BackOff
message: a < b
count: 3
firstTimestamp: "2026-01-02T03:04:05Z"
source: { component: kubelet }
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: { name: series }
eventTime: "2026-01-02T03:04:05.000120Z"
series: { count: 2, lastObservedTime: "2026-01-02T03:04:06.000000Z" }
regarding: { kind: Pod, namespace: default, name: rich }
related: {}
reportingController: example.com/tests
reportingInstance: tests
action: Start
reason: Started
type: Normal
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: rich, annotations: { deprecated.deployment.rollback.to: "1" } }
spec:
  replicas: 0
  paused: true
  strategy: { rollingUpdate: { maxSurge: 50%, maxUnavailable: 0 } }
  selector: { matchLabels: { app: web }, matchExpressions: [{ key: tier, operator: DoesNotExist }] }
  template:
    metadata: { labels: { app: web } }
    spec: { containers: [{ name: main, image: "web:1" }] }
status: { observedGeneration: 1, collisionCount: 0, conditions: [{ type: Available, status: "True" }] }
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: { name: rich }
spec:
  minReadySeconds: 5
  selector: { matchLabels: { app: web } }
  template: { metadata: { labels: { app: web } }, spec: { containers: [{ name: main, image: "web:1" }] } }
status: { replicas: 2, readyReplicas: 1 }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: rich }
spec:
  selector: { matchLabels: { app: web } }
  template: { metadata: { labels: { app: web } }, spec: { hostNetwork: true, containers: [{ name: main, image: "web:1" }] } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: rich }
spec:
  ordinals: { start: 0 }
  updateStrategy: { rollingUpdate: { partition: 1 } }
  selector: { matchLabels: { app: web } }
  template: { metadata: { labels: { app: web } }, spec: { containers: [{ name: main, image: "web:1" }] } }
  volumeClaimTemplates:
    - { metadata: { name: data }, spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } } }
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: { name: rich }
revision: 1
data: { spec: { z: "a < \" b", a: [1, 2.5, null, {}] }, $patch: replace }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: rich }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: rich }
  maxReplicas: 2
  metrics: [{ type: Resource, resource: { name: memory, target: { type: Utilization, averageUtilization: 80 } } }]
