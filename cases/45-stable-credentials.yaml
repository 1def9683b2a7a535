apiVersion: shakedown/v1
kind: Case
name: stable-credentials
description: Generated passwords and certificates must outlast a restart of the operator, and a deleted Secret must not lock the application out.
tags: [extended, day-two]
origin: https://github.com/percona/percona-server-mongodb-operator/issues/1997
steps:
  - create
  - settle
  - write: 10
  - operator: restart
  - hold: 1
  - settle
  - delete: secrets
  - hold: 1
  - settle
  - delete: {pod: first}
  - settle
  - scale: {group: first, by: 1}
  - settle
