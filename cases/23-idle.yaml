apiVersion: shakedown/v1
kind: Case
name: idle
description: A settled cluster that nobody touches must have no pod restarts and no loop of API writes.
tags: [extended]
origin: https://github.com/zalando/postgres-operator/issues/1447
steps:
  - create
  - settle
  - hold: 2
  - settle
