# pravega/zookeeper-operator, with a real ZooKeeper ensemble. See docs/real-operators.md.
apiVersion: shakedown/v1
kind: Profile
name: zookeeper-operator
values:
  source: {path: true, description: a checkout of pravega/zookeeper-operator}
  binary: {path: true, description: the operator built from that checkout}
  version: {default: unnamed, description: what reports call that revision}
  crds: {default: config/crd/bases, description: "where the checkout has its CRD; in v0.2.9, deploy/crds"}
  rbac: {default: config/rbac/default_ns_rbac.yaml, description: "and its roles; in v0.2.9, deploy/default_ns/rbac.yaml"}
  classpath:
    default: /usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar
    description: ZooKeeper's jars; the default is that of Debian's libzookeeper-java
operator:
  version: "${{ values.version }}"
  scope: namespace
  crds: ["${{ values.source }}/${{ values.crds }}"]
  # It elects itself through its own Pod, so it cannot be a plain command.
  deploy:
    manifests: ["${{ values.source }}/${{ values.rbac }}", deployment.yaml]
local:
  isolated: true
  path: [bin]
  images:
    - {match: "zookeeper-operator:dev", name: the operator, command: ["${{ values.binary }}"]}
    - match: "zookeeper-member:*"
      name: Apache ZooKeeper
      command: [zookeeperStart.sh]
      env: {CLASSPATH: "${{ values.classpath }}"}
resources: [sample.yaml]
groups:
  - {name: servers, size: spec.replicas, max: 7, pods: "app=${{ name }},kind=ZookeeperMember"}
changes:
  template: {spec: {pod: {env: [{name: REVISION, value: "${{ revision }}"}]}}}
  image: {field: spec.image.tag, to: next}
promises:
  volumesOnScaleDown: delete
  volumesOnDelete: delete
  maxUnavailable: 1
  leavesFirst: true
  failsOver: true
  survivesVolumeLoss: true
  # It leaves rollouts to an ordered StatefulSet.
  leavesStuckPods: true
options:
  volumesOnScaleDown:
    retain: {spec: {persistence: {reclaimPolicy: Retain}}}
  volumesOnDelete:
    retain: {spec: {persistence: {reclaimPolicy: Retain}}}
ready: >
  resource.status.readyReplicas == resource.spec.replicas
  && resource.status.conditions.exists(c, c.type == "PodsReady" && c.status == "True")
probes:
  members:
    exec: [znode, get, /zookeeper/config]
    find: [{match: '^server\.[0-9]+=([^:]+):'}]
  leaders:
    exec: [bash, -c, "exec 3<> /dev/tcp/127.0.0.1/2181 && printf srvr >&3 && cat <&3"]
    on: all
    find: [{role: leader, match: "^Mode: leader"}, {match: "^Mode: (?:follower|observer)|not currently serving"}]
  write:
    exec: [znode, create, "/${{ key }}"]
  read:
    exec: [znode, ls, /]
timing: {resync: 30s, deadline: 3m}
