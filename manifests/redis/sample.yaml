apiVersion: redis.redis.opstreelabs.in/v1beta1
kind: RedisCluster
metadata:
  name: demo
spec:
  clusterSize: 3
  # With v7 the operator joins members by name, not by address.
  clusterVersion: v6
  persistenceEnabled: true
  kubernetesConfig:
    image: "${{ values.image }}"
    imagePullPolicy: IfNotPresent
  redisLeader:
    replicas: 3
    readinessProbe: {periodSeconds: 5, timeoutSeconds: 10}
    livenessProbe: {periodSeconds: 30, timeoutSeconds: 10}
  redisFollower:
    replicas: 3
    readinessProbe: {periodSeconds: 5, timeoutSeconds: 10}
    livenessProbe: {periodSeconds: 30, timeoutSeconds: 10}
  storage:
    volumeClaimTemplate:
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 64Mi}}
