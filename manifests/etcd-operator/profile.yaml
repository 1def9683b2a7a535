# etcd-io/etcd-operator, from its kustomization and its images. See docs/real-operators.md.
apiVersion: shakedown/v1
kind: Profile
name: etcd-operator
values:
  source: {path: true, description: a checkout of etcd-io/etcd-operator}
  etcd: v3.5.16
  newEtcd: v3.5.17
operator:
  deploy: {kustomize: "${{ values.source }}/config/default"}
local: {pods: containers}
resources: [sample.yaml]
groups:
  - {name: members, size: spec.size, pods: "app=${{ name }}"}
changes:
  template: {spec: {podTemplate: {metadata: {annotations: {example.test/revision: "${{ revision }}"}}}}}
  image: {field: spec.version, to: "${{ values.newEtcd }}"}
promises: {leavesFirst: true, failsOver: true}
ready: > # `Available` alone says only that there is a quorum.
  resource.status.observedGeneration == resource.metadata.generation
  && resource.status.conditions.exists(c, c.type == "Available" && c.status == "True")
  && resource.status.conditions.exists(c, c.type == "Progressing" && c.status == "False")
probes: {preset: etcd}
timing: {resync: 10s, patience: 90s} # Its one worker waits up to 45 s for a member.
