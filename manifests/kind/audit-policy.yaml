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
