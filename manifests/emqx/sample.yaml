apiVersion: apps.emqx.io/v2beta1
kind: EMQX
metadata:
  name: demo
spec:
  image: emqx/emqx:5.8.4
  updateStrategy:
    initialDelaySeconds: 1
    evacuationStrategy: {waitTakeover: 0}
  coreTemplate:
    spec:
      replicas: 1
      volumeClaimTemplates:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 64Mi}
