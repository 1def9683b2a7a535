apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata:
  name: demo
spec:
  # The image is left to the operator's mutating webhook.
  replicas: 1
  persistence: {storage: 1Gi}
  # The default pause of 30 s is for DNS caches, and the local cluster has none.
  delayStartSeconds: 0
  # A pod that stops waits until the others could keep a quorum, by default for a week.
  terminationGracePeriodSeconds: 20
  rabbitmq:
    additionalConfig: |
      default_user = demo
      default_pass = demo
