apiVersion: shakedown/v1
kind: Case
name: kill-majority
description: A cluster must not report ready while all its pods are down, and must recover after most or all of them are deleted.
tags: [extended]
origin: https://github.com/pravega/zookeeper-operator/issues/92
steps:
  - create: {redundant: true}
  - settle
  # This comes before any key is written, since an application may save its data only when it is stopped in order.
  - optional: {onPods: {of: all, do: crash}}
  - optional: {hold: 1}
  - heal
  - settle
  - write: 10
  - keepWriting
  - delete: {pods: most}
  - settle
  - delete: {pods: all}
  - settle
  - scale: {group: first, by: 1}
  - settle
