apiVersion: reference.shakedown.test/v1
kind: ValkeyCluster
metadata:
  name: demo
(status.observedGeneration == metadata.generation): true
status:
  (conditions[?type == 'Ready']): [{status: "True"}]
  leaders: (sum($sizes[:3]))
  readyLeaders: (sum($sizes[:3]))
  followers: ($sizes[3])
  readyFollowers: ($sizes[3])
