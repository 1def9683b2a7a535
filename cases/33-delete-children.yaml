apiVersion: shakedown/v1
kind: Case
name: delete-children
description: The objects that a resource owns, such as its Services, must come back when they are deleted.
tags: [extended]
origin: https://github.com/zalando/postgres-operator/issues/1299
steps:
  - create
  - settle
  - delete: children
  - settle
  - scale: {group: first, by: 1}
  - settle
