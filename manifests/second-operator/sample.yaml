apiVersion: second.shakedown.test/v1
kind: Ensemble
metadata:
  name: demo
spec:
  members: 1
  image: example.test/member:1
  storage: 64Mi
  serviceAnnotations: {example.test/team: storage}
