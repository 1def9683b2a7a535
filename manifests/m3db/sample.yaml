apiVersion: operator.m3db.io/v1alpha1
kind: M3DBCluster
metadata:
  name: demo
spec:
  image: quay.io/m3db/m3dbnode:latest
  replicationFactor: 3
  numberOfShards: 8
  etcdEndpoints: ["http://etcd:2379"]
  isolationGroups:
    - {name: a, numInstances: 1}
    - {name: b, numInstances: 1}
    - {name: c, numInstances: 1}
  namespaces:
    - {name: metrics, preset: "10s:2d"}
  dataDirVolumeClaimTemplate:
    metadata:
      name: m3db-data
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 64Mi}
