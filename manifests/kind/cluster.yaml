# The cluster that Shakedown creates. To make one for reuse, run this in this folder:
#   kind create cluster --name NAME --config cluster.yaml
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
    extraMounts:
      - {hostPath: ./audit-policy.yaml, containerPath: /etc/shakedown/audit-policy.yaml, readOnly: true}
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    etcd:
      local:
        extraArgs:
          unsafe-no-fsync: "true"
    apiServer:
      extraArgs:
        audit-policy-file: /etc/shakedown/audit-policy.yaml
        audit-log-path: /var/log/shakedown/audit.log
        audit-log-maxsize: "100"
        audit-log-maxbackup: "1"
      extraVolumes:
        - {name: audit-policy, hostPath: /etc/shakedown, mountPath: /etc/shakedown, readOnly: true}
        - {name: audit-log, hostPath: /var/log/shakedown, mountPath: /var/log/shakedown, pathType: DirectoryOrCreate}
    # There is one of each, and on a busy machine a lost lease would only restart it.
    controllerManager:
      extraArgs:
        leader-elect: "false"
        kube-api-qps: "500"
        kube-api-burst: "1000"
        # Otherwise a claim whose volume arrives at an unlucky moment waits 15 s to be bound.
        pvclaimbinder-sync-period: 1s
    scheduler:
      extraArgs:
        leader-elect: "false"
        # The scheduler can miss the binding of a claim, and would leave the pod for 5 minutes. Needs Kubernetes 1.24.
        pod-max-in-unschedulable-pods-duration: 5s
  - |
    kind: KubeletConfiguration
    kubeAPIQPS: 500
    kubeAPIBurst: 1000
    maxPods: 250
    serializeImagePulls: false
