apiVersion: shakedown/v1
kind: Case
name: stop-start
description: A stopped cluster must keep its PVCs, and come back with its data when it is resumed.
tags: [extended]
origin: https://github.com/zalando/postgres-operator/issues/1816
steps:
  - create
  - settle
  - write: 10
  - change: stop
  - settle
  - hold: 1
  - change: resume
  - settle
  - scale: {group: first, by: 1}
  - settle
