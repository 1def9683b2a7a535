apiVersion: shakedown/v1
kind: Case
name: partition-operator
description: An operator that cannot reach a healthy member must not destroy its data, and must go on once that connection is lost for good.
tags: [extended, day-two]
origin: https://github.com/clastix/kamaji/issues/335
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  # Longer than the 30 s that most clients wait.
  - partition: {of: leader, from: [operator], for: 35s}
  - delete: {pod: leader}
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
