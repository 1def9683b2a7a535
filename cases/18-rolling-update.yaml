apiVersion: shakedown/v1
kind: Case
name: rolling-update
description: A rollout under writes must keep the data and the budget, and must not be reported ready before it is done.
tags: [extended]
origin: https://github.com/StarRocks/starrocks-kubernetes-operator/issues/196
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - change: template
  - settle
