# https://github.com/m3db/m3db-operator, with a stand-in for M3DB. See docs/real-operators.md.
apiVersion: shakedown/v1
kind: Profile
name: m3db
values:
  binary: {path: true, description: the operator's program}
  # Up to v0.10.0 the operator creates its own CRD, in a form that needs `--kubernetes-version 1.21`.
  source: {path: true, default: "", description: "the operator's checkout, if that has config/crd"}
  version: unnamed revision
operator:
  version: "${{ values.version }}"
  crds: ["${{ values.source == '' ? '' : values.source + '/config/crd' }}"]
  setup: [etcd.yaml]
  run:
    # The default of -masterhost would override the kubeconfig.
    command: ["${{ values.binary }}", "-kubecfg-file=${{ kubeconfig }}", -masterhost=]
local:
  isolated: true
  images:
    - match: "*/m3dbnode:*"
      name: M3DB's coordinator API
      standIn: true
      command: [python3, ./stand_in.py, node, $(POD_NAME)]
      replaceCommand: true
      replaceArgs: true
      probe: {http: {port: 7201, path: /bootstrapped}}
    - match: "*/etcd:*"
      name: M3DB's state in etcd
      standIn: true
      command: [python3, ./stand_in.py, store]
      replaceCommand: true
      probe: {tcp: 2379}
resources: [sample.yaml]
groups:
  - {name: rep0, size: "spec.isolationGroups[0].numInstances", pods: "operator.m3db.io/stateful-set=${{ name }}-rep0"}
  - {name: rep1, size: "spec.isolationGroups[1].numInstances", pods: "operator.m3db.io/stateful-set=${{ name }}-rep1"}
  - {name: rep2, size: "spec.isolationGroups[2].numInstances", pods: "operator.m3db.io/stateful-set=${{ name }}-rep2"}
changes:
  # No `template`: a set is updated only once a user has annotated it.
  nudge:
    patch: {metadata: {annotations: {shakedown/nudge: "${{ revision }}"}}}
    every: 10s
# For the same reason, an edit of the pods reaches only new sets, and an image that was set by hand stays.
fields:
  fixed: [spec]
  exclude: [spec.etcdEndpoints] # Documented as required, unless a ConfigMap is given.
promises: {volumesOnScaleDown: retain, volumesOnDelete: retain, leavesFirst: true, keepsDrift: [image]}
# No `ready`: the nearest condition, PlacementInitialized, stays true with no pod up.
probes:
  members:
    http: {port: 7201, path: /api/v1/services/m3db/placement}
    # The operator may reach any of them through the Service.
    ask: each
    # An instance's id holds its pod's UID, so a recreated pod counts only once it has replaced the old one.
    find: [{match: 'uid\\":\\"([0-9a-f-]+)[^\]]*"AVAILABLE"'}]
timing: {resync: 5m, deadline: 2m}
