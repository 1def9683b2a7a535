apiVersion: shakedown/v1
kind: Profile
name: rabbitmq
values:
  source: {path: true, description: a checkout of rabbitmq/cluster-operator}
  binary: {path: true, description: the operator's program}
  version: unnamed revision
operator:
  version: "${{ values.version }}"
  crds: ["${{ values.source }}/config/crd/bases"]
  run:
    command: ["${{ values.binary }}", --metrics-bind-address=0, --health-probe-bind-address=0]
    env: {OPERATOR_NAMESPACE: "${{ namespace }}"}
    rbac: ["${{ values.source }}/config/rbac/role.yaml", "${{ values.source }}/config/rbac/leader_election_role.yaml"]
    webhooks: {manifests: ["${{ values.source }}/config/webhook/manifests.yaml"], port: 9443}
local:
  isolated: true
  packages:
    linux-64:
      rabbitmq-server-4.2.5-ha770c72_1.conda: 384e9342b759c00496f384287bd41d23ec0cc19349d7cdce9c833356493fe032
      erlang-27.3.4-pl5321h2aae35d_0.conda: e0cd7d43e3556ee4846451c2dd4e93f2e6d40d16d024ba836a0a13f8bb97822c
      openssl-3.6.5-h781a0a9_0.conda: 9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c
      ncurses-6.6-hdb14827_1.conda: 5d46557214ed184381dafe835b7c94a474a1c3b307a08a250b1ea4779b44ffb3
      libzlib-1.3.2-h25fd6f3_3.conda: eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736
      libstdcxx-16.2.0-h934c35e_7.conda: fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745
      libgcc-16.2.0-ha9f2e26_7.conda: e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea
  images:
    - match: "rabbitmq:*"
      command: [rabbitmq-server]
      env: # The image's folders, in place of the package's.
        HOME: /var/lib/rabbitmq
        RABBITMQ_MNESIA_BASE: /var/lib/rabbitmq/mnesia
        RABBITMQ_CONFIG_FILES: /etc/rabbitmq/conf.d
        RABBITMQ_LOG_BASE: /tmp
        LANG: C.UTF-8
        # Many nodes share a few cores: one scheduler each, bound to no core, which sleeps when it has no work.
        ERL_FLAGS: +S 1:1 +stbt u +sbwt none +sbwtdcpu none +sbwtdio none
resources: [sample.yaml]
groups:
  - {name: server, size: spec.replicas, step: 2, pods: "app.kubernetes.io/name=${{ name }}"}
changes:
  # An annotation could not be taken back: the operator keeps every one that the pod template has had.
  template:
    spec:
      override:
        statefulSet:
          spec: {template: {spec: {containers: [{name: rabbitmq, env: [{name: REVISION, value: "${{ revision }}"}]}]}}}
  storage: spec.persistence.storage
  image: {field: spec.image, to: "rabbitmq:4.2.5-management-alpine"}
  stop: {patch: {spec: {replicas: 0}}, resume: {spec: {replicas: "${{ sizes[0] }}"}}}
promises:
  maxUnavailable: 1
  volumesOnDelete: delete # The resource owns the claims.
  recreatesWorkloads: true # To expand the volumes.
refusals:
  - {of: scale-down, event: "^UnsupportedOperation: Cluster Scale down not supported"}
ready: >
  resource.status.observedGeneration == resource.metadata.generation
  && ["AllReplicasReady", "ReconcileSuccess"].all(t, resource.status.conditions.exists(c, c.type == t && c.status == "True"))
probes: # The header is for the sample's user. Each key is a durable queue.
  members:
    http: {port: 15672, path: "/api/nodes?columns=name,running", headers: &user {Authorization: Basic ZGVtbzpkZW1v}}
    find: [{match: '"name":"rabbit@([^"]+)","running":true'}]
  write:
    http: {port: 15672, method: PUT, path: "/api/queues/%2F/${{ key }}", body: '{"durable": true}', headers: *user}
  read:
    http: {port: 15672, path: "/api/queues?columns=name", headers: *user}
timing: {resync: 15s, deadline: 10m}
