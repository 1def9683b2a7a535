apiVersion: shakedown/v1
kind: ConformanceReport
shakedown: "0.1.0"
operator:
  name: reference
  version: 0.1.0 with the defect late-volume-cleanup
cluster:
  kind: local
  kubernetesVersion: v1.34.3
  pods: real processes (valkey-server)
result: fail
tags:
  core:
    result: fail
    notRun:
    - delete-workloads
    - followers-past-leaders
    - recreate-rollout
    - scale-up-unowned
    failed:
    - scale-down-up
  extended:
    result: partial
    notRun:
    - bad-rollout
    - crash-sweep
    - stale-recreate
    - scale-down
    - stale-spec
    - kill-majority
    - delete-resource
    - missed-events
    - degraded-scale-down
    - cancel-scale-down
    - lose-volume
    - metadata-edit
    - rolling-update
    - scale-cycle
    - orphan-workload
    - api-error-sweep
    - node-loss
    - idle
    - expand-volume
    - stop-start
    - neighbours
    - kill-leader
    - lagged-cache
    - slow-termination
    - scale-and-rollout
    - cancel-scale-up
    - kill-during-scale-up
    - delete-children
    - recreate-retained
    - operator-restart
    - stale-edits
    - spec-fields
    - partition-leader
    - partition-operator
    - drain-node
    - operator-upgrade
    - image-upgrade
    - drift
    - service-routing
    - stable-credentials
  day-two:
    result: partial
    notRun:
    - partition-leader
    - partition-operator
    - drain-node
    - operator-upgrade
    - image-upgrade
    - drift
    - service-routing
    - stable-credentials
neverChecked:
- no-restart
- quiet
- cleanup
- isolation
