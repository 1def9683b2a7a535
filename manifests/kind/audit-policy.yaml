# A watch does not say who deleted an object; this log does. Responses are kept because they hold the UID.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: RequestResponse
    verbs: [delete, deletecollection]
    resources:
      - {group: "", resources: [pods, persistentvolumeclaims]}
      - {group: apps, resources: [statefulsets, deployments, replicasets, daemonsets]}
      - {group: batch, resources: [jobs]}
  - level: RequestResponse
    verbs: [create]
    resources:
      - {group: "", resources: [pods/eviction]}
  # An operator that waits for a long command in a pod is not stuck.
  - level: Metadata
    resources:
      - {group: "", resources: [pods/exec]}
  - level: None
    users: [shakedown, "system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"]
  - level: None
    userGroups: ["system:nodes"]
  - level: None
    resources:
      - {group: "", resources: [events]}
      - {group: events.k8s.io}
      - {group: coordination.k8s.io}
  # The operator's writes tell which kinds it uses, and show a loop that changes nothing. No body is kept.
  - level: Metadata
    verbs: [create, update, patch, delete]
  - level: None
