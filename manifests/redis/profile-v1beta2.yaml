# OT-CONTAINER-KIT/redis-operator with the v1beta2 resource, with Valkey in cluster mode. See docs/real-operators.md.
apiVersion: shakedown/v1
kind: Profile
name: redis-operator
values:
  source: {path: true, description: a checkout of OT-CONTAINER-KIT/redis-operator}
  binary: {path: true, description: the operator built from that checkout}
  version: {default: unnamed, description: what reports call that revision}
  image: {default: "shakedown-redis-member:1", description: the image built from member.Dockerfile}
operator:
  version: "${{ values.version }}"
  scope: namespace
  crds: ["${{ values.source }}/config/crd/bases"]
  run:
    command: ["${{ values.binary }}", manager, --metrics-bind-address=0, --health-probe-bind-address=0]
    env: {WATCH_NAMESPACE: "${{ namespace }}", ENABLE_WEBHOOKS: "false"}
    rbac: ["${{ values.source }}/config/rbac/role.yaml"]
local:
  # The operator dials port 6379 of each pod, and of this machine while a pod has no address.
  isolated: true
  packages:
    linux-64:
      valkey-server-9.1.0-h519b1b1_0.conda: 0246587170f378baf8f72175e680b049abe39cf5ce412b6f1635fa12f93a1806
      openssl-3.6.5-h781a0a9_0.conda: 9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c
  path: [bin]
  images:
    - match: "${{ values.image }}*"
      name: Valkey 9.1 in cluster mode
      # As in the operator's own image. By this name it finds a member whose address has changed.
      command: [start-member, --cluster-require-full-coverage, "no", --cluster-announce-hostname, $(POD_NAME)]
      env: {ATOMIC_MIGRATION: "true"} # For bin/redis-cli.
      probe: {tcp: 6379}
resources: [sample-v1beta2.yaml]
groups:
  - {name: leaders, role: leader, size: spec.redisLeader.replicas, min: 3, pods: "app=${{ name }}-leader"}
  - {name: followers, role: follower, size: spec.redisFollower.replicas, min: 0, pods: "app=${{ name }}-follower"}
changes:
  template: {metadata: {annotations: {example.test/revision: "${{ revision }}"}}}
  # The operator copies any other annotation into the pod template.
  nudge: {patch: {metadata: {annotations: {banzaicloud.com/last-applied: "${{ revision }}"}}}, every: 10s}
  storage: spec.storage.volumeClaimTemplate.spec.resources.requests.storage
  image: {field: spec.kubernetesConfig.image, to: "${{ values.image }}-next"}
promises:
  volumesOnScaleDown: retain
  volumesOnDelete: delete
  # The followers roll only once the leaders have.
  maxUnavailable: 1
  leavesFirst: true
  failsOver: true
  survivesVolumeLoss: true
  losesLastWrites: 1s
  leavesStuckPods: true
  restartsOnMetadata: true
options:
  volumesOnScaleDown:
    delete: {spec: {kubernetesConfig: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}}
  volumesOnDelete:
    retain: {spec: {storage: {keepAfterDelete: true}}}
ready: >
  resource.status.state == "Ready"
  && resource.status.readyLeaderReplicas == resource.spec.redisLeader.replicas
  && resource.status.readyFollowerReplicas == resource.spec.redisFollower.replicas
probes:
  members:
    exec: [valkey-cli, -e, cluster, nodes]
    find:
      - {role: leader, match: '^\S+ ([0-9.]+):\S+ (?:myself,)?master\b'}
      - {role: follower, match: '^\S+ ([0-9.]+):\S+ (?:myself,)?slave\b'}
    # While slots move, for a minute or so, nothing changes in Kubernetes.
    progress: ' connected .*'
  leaders:
    exec: [sh, -c, "valkey-cli -e cluster info && valkey-cli -e cluster nodes && valkey-cli -e cluster myshardid"]
    on: all
    # A master takes writes if it has slots and sees a majority.
    find:
      - {role: leader, match: '(?s)^cluster_state:ok.* myself,master [^\n]* connected [0-9].*^([0-9a-f]{40})$'}
      - {match: '^([0-9a-f]{40})$'}
  write:
    exec: [valkey-cli, -e, -c, set, "${{ key }}", stored]
    expect: ^OK
  read:
    exec: [valkey-cli, -e, keys, "*"]
    ask: each
# One pass over a broken cluster takes about a minute: nine health checks, each of which waits for dead addresses.
# To move one shard takes up to 4 minutes on a busy machine. A new cluster takes no writes for its first 2 s.
timing: {resync: 1m, hold: 3s, patience: 2m, deadline: 10m}
