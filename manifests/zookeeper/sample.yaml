apiVersion: zookeeper.pravega.io/v1beta1
kind: ZookeeperCluster
metadata:
  name: demo
spec:
  replicas: 3
  image: {repository: zookeeper-member, tag: dev, pullPolicy: IfNotPresent}
  probes:
    readinessProbe: {initialDelaySeconds: 1, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 3, successThreshold: 1}
    livenessProbe: {initialDelaySeconds: 60, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 3}
  config:
    # In KB. By default each server fills 16 MB of its volume at once.
    preAllocSize: 64
  persistence:
    reclaimPolicy: Delete
    spec:
      resources: {requests: {storage: 64Mi}}
