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
      CRATEDB_OPERATOR_PROMETHEUS_PORT: "${{ port }}"
    rbac: ["${{ values.source }}/deploy/rbac.yaml"]
local:
  isolated: true
  images:
    - {match: "crate:*", container: crate, standIn: true, command: [./node.py, crate-discovery-demo], replaceCommand: true}
resources: [sample.yaml]
groups:
  - {name: hot, size: "spec.nodes.data[0].replicas", pods: "app.kubernetes.io/name=${{ name }}"}
promises: {volumesOnScaleDown: retain}
# kopf keeps an annotation for each handler that is still at work.
ready: >
  resource.status.crateDBStatus.health == "GREEN"
  && !resource.metadata.annotations.exists(key, key.contains("/cluster_"))
timing: {resync: 60s, deadline: 10m}
