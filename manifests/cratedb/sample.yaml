apiVersion: cloud.crate.io/v1
kind: CrateDB
metadata:
  name: demo
spec:
  cluster: {name: demo, imageRegistry: crate, version: 6.0.3}
  nodes:
    data:
      - name: hot
        replicas: 1
        resources:
          limits: {cpu: 1, memory: 1Gi}
          heapRatio: 0.25
          disk: {count: 1, size: 1GiB, storageClass: standard}
