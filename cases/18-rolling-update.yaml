apiVersion: shakedown/v1
kind: Case
name: rolling-update
description: A rollout under writes must lose no data, take no more pods down than allowed, and not report ready before it is done.
tags: [extended]
origin: https://github.com/StarRocks/starrocks-kubernetes-operator/issues/196
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - change: template
  - settle
