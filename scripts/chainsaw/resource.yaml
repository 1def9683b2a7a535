apiVersion: reference.shakedown.test/v1
kind: ValkeyCluster
metadata:
  name: demo
spec:
  image: ($values.image)
  leaders: [{replicas: "($sizes[0])"}, {replicas: "($sizes[1])"}, {replicas: "($sizes[2])"}]
  followers: ($sizes[3])
  rollout: ($rollout)
  env: [{name: REVISION, value: ($revision)}]
  volumes: {size: 64Mi, onScaleDown: Delete, onDelete: Retain}
