apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: demo
spec:
  instances: 1
  imageName: "${{ values.image }}"
  storage: {size: 1Gi}
  probes: {liveness: {isolationCheck: {enabled: "${{ values.isolationCheck }}"}}}
