apiVersion: shakedown/v1
kind: Case
name: scale-and-rollout
description: One edit that scales a group down and changes the pod template must do both.
tags: [extended]
origin: https://github.com/zalando/postgres-operator/issues/2440
needs: [scale-down]
steps:
  - create: {sizes: {first: min + 2}}
  - settle
  - write: 10
  - keepWriting
  - scale: {group: first, by: -1, template: true}
  - settle
