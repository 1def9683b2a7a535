apiVersion: shakedown/v1
kind: Case
name: missed-events
description: An edit and a deletion that happen while the operator is stopped must take effect when it starts.
tags: [extended]
origin: https://github.com/zalando/postgres-operator/issues/2678
steps:
  - create
  - settle
  - operator: stop
  - scale: {group: first, by: 1}
  - operator: start
  - settle
  - operator: stop
  - delete: {resource: background}
  - operator: start
  - settle
