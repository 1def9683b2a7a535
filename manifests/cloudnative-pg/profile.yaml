# cloudnative-pg/cloudnative-pg, from its release manifest and its images. See docs/real-operators.md.
apiVersion: shakedown/v1
kind: Profile
name: cloudnative-pg
values:
  releases: {path: true, description: the folder `releases` of a checkout of cloudnative-pg/cloudnative-pg}
  release: 1.30.0
  previous: 1.29.1
  image: ghcr.io/cloudnative-pg/postgresql:17
  newImage: ghcr.io/cloudnative-pg/postgresql:17.9
  isolationCheck: true
operator:
  deploy: {manifests: ["${{ values.releases }}/cnpg-${{ values.release }}.yaml"]}
  upgradeFrom: {deploy: {manifests: ["${{ values.releases }}/cnpg-${{ values.previous }}.yaml"]}}
local: {pods: containers}
resources: [sample.yaml]
groups:
  - {name: instances, size: spec.instances, pods: "cnpg.io/cluster=${{ name }},cnpg.io/podRole=instance"}
changes:
  template: {spec: {env: [{name: REVISION, value: "${{ revision }}"}]}}
  storage: spec.storage.size
  image: {field: spec.imageName, to: "${{ values.newImage }}"}
  stop:
    patch: {metadata: {annotations: {cnpg.io/hibernation: "on"}}}
    resume: {metadata: {annotations: {cnpg.io/hibernation: "off"}}}
promises:
  volumesOnScaleDown: delete
  volumesOnDelete: delete
  maxUnavailable: 1
  maxEvicted: 2 # The primary and the replicas have a budget each.
  failsOver: true
  survivesVolumeLoss: true
  restartsOnUpgrade: true
  losesLastWrites: 1s # Replication is asynchronous.
  losesCutOffWrites: 30s # Three failures of the liveness probe, which makes the isolation check.
ready: resource.status.phase == "Cluster in healthy state"
probes: {preset: postgresql}
timing: {resync: 15s}
