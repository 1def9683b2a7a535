apiVersion: shakedown/v1
kind: ConformanceReport
shakedown: 0.1.0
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
neverChecked: []
