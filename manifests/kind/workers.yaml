# What Shakedown adds to cluster.yaml for the cases that lose, cut off or drain a node.
nodes: [{role: worker}, {role: worker}, {role: worker}, {role: worker}]
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    apiServer:
      extraArgs:
        default-unreachable-toleration-seconds: "30"
    controllerManager:
      extraArgs:
        node-monitor-period: 1s
        node-monitor-grace-period: 16s
  - |
    kind: KubeletConfiguration
    nodeLeaseDurationSeconds: 8
    nodeStatusUpdateFrequency: 5s
    # A kubelet that is cut off cannot ask who may exec, and the probes must still reach its pods.
    authorization:
      webhook:
        cacheAuthorizedTTL: 24h
