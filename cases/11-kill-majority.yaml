apiVersion: shakedown/v1
kind: Case
name: kill-majority
description: A cluster must form again after most of its pods are deleted, and after all are.
tags: [extended]
origin: https://github.com/pravega/zookeeper-operator/issues/92
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - delete: {pods: most}
  - settle
  - delete: {pods: all}
  - settle
  - scale: {group: first, by: 1}
  - settle
