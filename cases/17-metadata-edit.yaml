apiVersion: shakedown/v1
kind: Case
name: metadata-edit
description: Changing the labels and annotations of the resource must not restart pods or start a reconcile loop.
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
