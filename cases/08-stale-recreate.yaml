apiVersion: shakedown/v1
kind: Case
name: stale-recreate
description: An operator that restarts with a deleted resource in its cache must not harm a new resource of the same name.
tags: [extended]
origin: https://github.com/pravega/zookeeper-operator/issues/312
variants: [{volumesOnDelete: delete}, {volumesOnDelete: retain}]
steps:
  - create
  - settle
  - delete: {resource: background}
  - settle
  - recreate
  - settle
  - write: 10
  - operator: restart-stale
  - hold: 1
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
