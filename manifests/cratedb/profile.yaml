apiVersion: shakedown/v1
kind: Profile
name: cratedb
values:
  source: {path: true, description: a checkout of crate/crate-operator}
  binary: {path: true, description: kopf in a virtual environment that has the operator}
  version: unnamed revision
operator:
  version: "${{ values.version }}"
  scope: namespace
  crds: ["${{ values.source }}/deploy/charts/crate-operator-crds/templates/cratedbs-cloud-crate-io.yaml"]
  run:
    command: ["${{ values.binary }}", run, --standalone, "--namespace=${{ namespace }}", -m, crate.operator.main]
    env:
      CRATEDB_OPERATOR_DEBUG_VOLUME_STORAGE_CLASS: standard
      CRATEDB_OPERATOR_JMX_EXPORTER_VERSION: 1.2.4
      # Otherwise it stops every node to grow the volumes.
      CRATEDB_OPERATOR_NO_DOWNTIME_STORAGE_EXPANSION: "true"
      CRATEDB_OPERATOR_PROMETHEUS_PORT: "${{ port }}"
    rbac: ["${{ values.source }}/deploy/rbac.yaml"]
local:
  isolated: true
  images:
    - {match: "*crate:*", container: crate, standIn: true, command: [./node.py], replaceCommand: true}
resources: [sample.yaml]
groups:
  - {name: hot, size: "spec.nodes.data[0].replicas", pods: "app.kubernetes.io/name=${{ name }}"}
changes:
  # Only a new image or new resources restart the pods.
  template: {spec: {cluster: {imageRegistry: "${{ revision }}/crate"}}}
  storage: spec.nodes.data[0].resources.disk.size
  stop:
    patch: [{op: replace, path: /spec/nodes/data/0/replicas, value: 0}]
    resume: [{op: replace, path: /spec/nodes/data/0/replicas, value: "${{ sizes[0] }}"}]
promises: {volumesOnScaleDown: retain, volumesOnDelete: delete, maxUnavailable: 1}
# kopf records a spec once all its handlers have ended.
ready: >
  resource.status.crateDBStatus.health == "GREEN" && [
    '"imageRegistry":"' + resource.spec.cluster.imageRegistry + '"',
    '"replicas":' + string(resource.spec.nodes.data[0].replicas) + ',',
    '"size":"' + resource.spec.nodes.data[0].resources.disk.size + '"'
  ].all(part, resource.metadata.annotations["operator.cloud.crate.io/last"].contains(part))
timing: {resync: 60s, deadline: 10m}
