apiVersion: shakedown/v1
kind: Case
name: lagged-rollout
description: A rollout must start one new workload, even if the operator learns of it late.
steps:
  - create
  - settle
  - onWatch: {of: children, do: delay, by: "3s"}
  - change: template
  - settle
