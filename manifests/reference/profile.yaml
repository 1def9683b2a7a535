apiVersion: shakedown/v1
kind: Profile
name: reference
values:
  defect:
    default: none
    oneOf: [
      none, count-as-index, pair-by-ordinal, drain-by-status, late-volume-cleanup, exists-means-done, trusts-cache,
      exists-is-fatal, finalizes-by-name, ignores-deletion, deletes-on-event, exits-on-error, rewrites-status,
      one-worker, repairs-on-edit, unstable-template, labels-in-template, ready-between-restarts, rolls-all-at-once,
      terminating-is-up, rolls-past-stuck, size-waits-for-template, shrinks-before-drain, silent-means-empty,
      waits-for-every-leaver, claims-first, retires-after-shrink, ignores-retain, pods-before-volumes,
      restart-means-joiner, never-unfences, needs-a-peer, waits-for-old-leader, never-demotes, returning-leader-wins,
      ignores-env, config-without-restart, never-steps-down, wipes-unreachable, budget-allows-two, budget-allows-none,
      ignores-image, selects-every-instance, new-password-on-start
    ]
  image: valkey/valkey:9.1
  newImage: valkey/valkey:9.1.0 # For `image-upgrade`, which is skipped unless it is another tag of `image`.
  baseImage: debian:13-slim
  unconfined: false # For a machine with neither user namespaces nor Landlock.
operator:
  version: "0.1.0${{ values.defect == 'none' ? '' : ' with the defect ' + values.defect }}"
  scope: namespace
  crds: [crd.yaml]
  run: &run
    command: [shakedown-reference-operator, "--namespace=${{ namespace }}", "--defect=${{ values.defect }}"]
    rbac: [rbac.yaml]
  deploy: &deploy
    manifests: [rbac.yaml, deployment.yaml]
    images:
      - name: shakedown-reference-operator:dev
        dockerfile: Dockerfile
        files: [shakedown-reference-operator]
        args: {BASE: "${{ values.baseImage }}"}
  upgradeFrom: {crds: [crd.yaml], run: *run, deploy: *deploy} # There has been only this release.
local:
  unconfined: "${{ values.unconfined }}"
  packages:
    linux-64:
      valkey-server-9.1.0-h519b1b1_0.conda: 0246587170f378baf8f72175e680b049abe39cf5ce412b6f1635fa12f93a1806
      openssl-3.6.5-h781a0a9_0.conda: 9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c
  images:
    - {match: "${{ values.image }}", command: [valkey-server], unlessContainers: true}
    - {match: "${{ values.newImage }}", command: [valkey-server], unlessContainers: true}
resources: [sample.yaml]
groups:
  - {name: rep0, role: leader, size: "spec.leaders[0].replicas", pods: "reference.shakedown.test/group=rep0,app.kubernetes.io/instance=${{ name }}"}
  - {name: rep1, role: leader, size: "spec.leaders[1].replicas", pods: "reference.shakedown.test/group=rep1,app.kubernetes.io/instance=${{ name }}"}
  - {name: rep2, role: leader, size: "spec.leaders[2].replicas", pods: "reference.shakedown.test/group=rep2,app.kubernetes.io/instance=${{ name }}"}
  - {name: follower, role: follower, size: spec.followers, min: 0, pods: "reference.shakedown.test/group=follower,app.kubernetes.io/instance=${{ name }}"}
changes:
  template: {spec: {env: [{name: REVISION, value: "${{ revision }}"}]}}
  storage: spec.volumes.size
  stop: {patch: {spec: {stopped: true}}, resume: {spec: {stopped: false}}}
  image: {field: spec.image, to: "${{ values.newImage.split(':')[0] == values.image.split(':')[0] ? values.newImage : '' }}"}
fields: {values: {spec.maxClients: [500, 600]}}
promises:
  rollout: rolling
  volumesOnScaleDown: delete
  volumesOnDelete: retain
  maxUnavailable: 1
  leavesFirst: true
  failsOver: true
  survivesVolumeLoss: true
  unmanaged: ^Secret/ # The members' password, of which there is no other copy.
options:
  rollout:
    recreate: {spec: {rollout: Recreate}}
  volumesOnScaleDown:
    retain: {spec: {volumes: {onScaleDown: Retain}}}
  volumesOnDelete:
    delete: {spec: {volumes: {onDelete: Delete}}}
ready: >
  resource.status.observedGeneration == resource.metadata.generation
  && resource.status.conditions.exists(c, c.type == "Ready" && c.status == "True")
probes:
  members:
    exec: [valkey-cli, -e, -h, "${{ pod.ip }}", info, replication]
    ask: each
    find:
      - {role: leader, match: "^role:master"}
      - {role: follower, match: "^role:slave"}
      - {role: follower, match: "^slave[0-9]+:ip=([^,]+),.*state=online"}
  leaders:
    exec:
      - valkey-cli
      - -e
      - -h
      - "${{ pod.ip }}"
      - eval
      - >-
        local info = redis.call('info', 'server', 'replication')
        local writes = info:find('role:master') and redis.acl_check_cmd('set', 'key', 'value')
        and not info:find('min_slaves_good_slaves:0')
        return (writes and 'leads ' or 'holds ') .. info:match('availability_zone:(%S*)')
      - "0"
    on: all
    find: [{role: leader, match: "^leads (.+)"}, {match: "^holds (.+)"}]
  # Followers are asked too, since one may be standing in for its leader. A mere copy counts for nothing.
  write:
    exec: [valkey-cli, -e, -h, "${{ pod.ip }}", set, "${{ key }}", stored]
    on: all
    expect: ^OK
  read:
    exec:
      - valkey-cli
      - -e
      - -h
      - "${{ pod.ip }}"
      - eval
      - return redis.call('info', 'replication'):find('role:master') and redis.call('keys', '*')
      - "0"
    on: all
    ask: each
timing: {resync: 1s, hold: 200ms, deadline: 3m}
