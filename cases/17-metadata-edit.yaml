apiVersion: shakedown/v1
kind: Case
name: metadata-edit
description: Labels and annotations on the resource must neither restart pods nor start a loop.
tags: [extended]
origin: https://github.com/OT-CONTAINER-KIT/redis-operator/issues/1321
steps:
  - create
  - settle
  - change: metadata
  - settle
  - hold: 2
  - change: metadata
  - settle
  - change: no-metadata
  - hold: 1
  - settle
  - scale: {group: first, by: 1}
  - settle
