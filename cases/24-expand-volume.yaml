apiVersion: shakedown/v1
kind: Case
name: expand-volume
description: PVCs must be expanded on request, even that of a member which is down because its disk is full.
tags: [extended]
origin: https://github.com/k8ssandra/cass-operator/issues/860
steps:
  - create
  - settle
  - write: 10
  - change: storage
  - settle
  - optional: {onPods: {of: first, do: crash}}
  - change: storage
  - waitFor: volumes-grown
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
