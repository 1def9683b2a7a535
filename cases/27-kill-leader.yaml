apiVersion: shakedown/v1
kind: Case
name: kill-leader
description: A leader that was down must return without causing two leaders, and without undoing the writes made meanwhile.
tags: [extended]
origin: https://github.com/OT-CONTAINER-KIT/redis-operator/issues/1158
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - onPods: {of: leader, do: crash}
  - delete: {pod: leader}
  - waitFor: failover
  - hold: 2
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
