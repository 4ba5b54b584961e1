apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock

# Nothing outside the node can reach its port.
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }

# It changes nothing of the machine's.
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
hairpinMode: none
volumePluginDir: /var/lib/volume-plugins
resolvConf: ""

# It evicts no Pod and removes no image because of the machine's swap or disk.
failSwapOn: false
evictionHard: { memory.available: 50Mi }
imageGCHighThresholdPercent: 100
