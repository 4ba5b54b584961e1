# docs/guide/production.md walks through an install, and docs/reference/chart.md explains the details.

# For a parent chart. With false, nothing is made.
enabled: true
# A parent chart's global.imageRegistry and global.imagePullSecrets are used.
global: {}

# Objects are named as the release. With nameOverride they are RELEASE-NAME, which a subchart needs if
# its parent has objects of the release's name. Set either before the first install.
nameOverride: ""
fullnameOverride: ""

image:
  repository: informlet
  # Default: the chart's appVersion.
  tag: ""
  # Like sha256:…. With it, the tag does not count.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Pipelines that send or write are shared out over the replicas, and the others run in each. See docs/reference/replicas.md.
replicas: 1

# The configuration file, as a map or as text (`config: |`, or --set-file config=informlet.yaml). A
# change is applied with no restart, other than to `xds` or `lease`, or the first use of a registry.
# Grant folders under /out, or under a volume of your own.
config:

# More files beside it, by name, such as cosign.pub or a template. They are in a ConfigMap, so keep
# secrets out of them.
files: {}

plugins:
  # Dropped plugins come from one of these two. Each is granted the folder /out/NAME.
  # The name of a ConfigMap, which holds at most 1 MiB.
  configMap: ""
  # An OCI image with the plugins at its root. The cluster needs the ImageVolume feature.
  image: ""
  # For oci:// plugins: the name of a Secret of the type kubernetes.io/dockerconfigjson.
  pullSecret: ""
  # The volume that keeps oci:// plugins, pulled and compiled. Default: an emptyDir.
  cache: {}

# The volume at /out. Default: an emptyDir, which can hold no state.
out: {}

# Before each install and upgrade, a Job runs `informlet validate` on the new configuration.
validate:
  enabled: true
  # The release fails if the Job has not ended by then. Default: 240, which is within Helm's --timeout.
  activeDeadlineSeconds:
  podAnnotations: {}

# How long a Pod that is told to stop goes on delivering.
drainSeconds: 20
# Default, and the least: drainSeconds + 10.
terminationGracePeriodSeconds:

serviceAccount:
  create: true
  # Default: the name of the other objects.
  name: ""
  annotations: {}

# What `informlet rbac -o values` prints. Or leave these empty, and apply what `informlet rbac` does.
rbac:
  # Adds the rules for Leases, and for states in Secrets, if the configuration looks as if it needs them.
  # They are for the Leases' namespace, and reach every Secret there. With `tenants`, it adds their rules too.
  automatic: true
  # With `tenants`, whoever has the role `view`, `edit` or `admin` in a namespace has it for its Pipelines too.
  aggregate: true
  clusterRules: []
  # In the release's namespace.
  rules: []
  # In others, by their names.
  namespaceRules: {}

crd:
  # With `tenants`, the release installs and upgrades the definition of the kind Pipeline, unless the cluster
  # has one from elsewhere. An uninstall leaves it, and so leaves the teams' Pipelines.
  install: true

# Each plugin instance may grow to its `limits.memory`, by default 128Mi. Tenants together get half of the limit.
resources:
  requests: { cpu: 20m, memory: 64Mi }
  # A memory of "" is 512Mi, or 1Gi with `tenants`.
  limits: { cpu: "1", memory: "" }

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise each mount lets the group write to a cache or a state, and the host would not trust it.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }

podDisruptionBudget:
  enabled: false
  # One of these. Default: a maxUnavailable of 1.
  minAvailable:
  maxUnavailable:

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
  scrapeTimeout: ""
  relabelings: []
  metricRelabelings: []
# The alerts of alerts.yaml, for this release's Pods.
prometheusRule:
  enabled: false
  labels: {}

logLevel: info
extraArgs: []
env: []
envFrom: []
volumes: []
volumeMounts: []
initContainers: []
extraContainers: []
# Whole objects, as maps or as text. Each is a template, so write {{ "{{" }} for those two braces.
extraObjects: []
podAnnotations: {}
podLabels: {}
# Default: Kubernetes' own. With a state in a folder, the old Pods stop before the new ones start.
strategy: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# One with no labelSelector gets that of this release's Pods.
topologySpreadConstraints: []
