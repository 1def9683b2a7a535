apiVersion: shakedown/v1
kind: Case
name: image-upgrade
description: A new image of the application must reach every member under writes.
tags: [extended, day-two]
origin: https://github.com/instaclustr/cassandra-operator/issues/355
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - change: image
  - settle
