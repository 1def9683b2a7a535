resources: [crd.yaml, deployment.yaml]
labels: [{pairs: {made-by: kustomize}}]
