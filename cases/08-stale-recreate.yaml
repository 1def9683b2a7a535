apiVersion: shakedown/v1
kind: Case
name: stale-recreate
description: An operator that restarts onto the view of a deleted resource must not harm the new one of that name.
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
