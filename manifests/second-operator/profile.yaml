apiVersion: shakedown/v1
kind: Profile
name: second-operator
values:
  mode: {default: bare-pods, oneOf: [bare-pods, set-per-member, on-delete, eviction, in-place]}
  habit: {default: none, oneOf: [none, refuses-scale-down, refuses-after-many-events, wakes-on-generation]}
  defect:
    default: none
    oneOf: [
      none, leaks-secret, leaks-budget, leaks-role, rewrites-secret, rewrites-budget, rewrites-role, writes-no-change,
      never-restores-secret, never-restores-budget, never-restores-role, stays-ready, keeps-annotations,
      deletes-idle-pod, recreates-on-restart, ignores-unowned, stop-deletes-claims, never-reverts, panics,
      ignores-service-annotations, needs-service-annotations
    ]
operator:
  version: "${{ values.mode }}${{ values.defect == 'none' ? '' : ' with the defect ' + values.defect }}"
  scope: namespace
  crds: [crd.yaml]
  run:
    command:
      - shakedown-second-operator
      - --namespace=${{ namespace }}
      - --mode=${{ values.mode }}
      - --habit=${{ values.habit }}
      - --defect=${{ values.defect }}
      - --resync=1s
    rbac: [rbac.yaml]
resources: [sample.yaml]
groups:
  - {name: members, size: spec.members, pods: "second.shakedown.test/ensemble=${{ name }}"}
changes:
  template: {spec: {image: "example.test/member:${{ revision }}"}}
  storage: spec.storage
  stop: {patch: {spec: {stopped: true}}, resume: {spec: {stopped: false}}}
promises:
  maxUnavailable: 1
  volumesOnScaleDown: delete
  volumesOnDelete: "${{ values.mode in ['bare-pods', 'in-place'] ? 'delete' : 'retain' }}"
  recreatesWorkloads: ${{ values.mode in ['set-per-member', 'on-delete', 'eviction'] }}
  leavesStuckPods: ${{ values.mode == 'set-per-member' }}
fields: {fixed: [spec.storageClassName]} # It is for new volumes only.
refusals:
  - {of: scale-down, event: ^ScaleDownRefused}
ready: >
  resource.status.observedGeneration == resource.metadata.generation
  && resource.status.conditions.exists(c, c.type == "Ready" && c.status == "True")
timing: {resync: 1s, hold: 200ms, deadline: 2m}
