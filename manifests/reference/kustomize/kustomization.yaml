# kustomize reads nothing outside this folder, so the files live here, and the plain manifests and the chart link to them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - deployment.yaml
