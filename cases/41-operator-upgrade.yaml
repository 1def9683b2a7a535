apiVersion: shakedown/v1
kind: Case
name: operator-upgrade
description: An upgrade of the operator and its CRDs must keep the data, restart pods only as promised, and leave later edits working.
tags: [extended, day-two]
origin: https://github.com/apecloud/kubeblocks/issues/10934
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - operator: upgrade
  - hold: 1
  - settle
  - scale: {group: first, by: 1}
  - settle
