apiVersion: shakedown/v1
kind: Case
name: operator-restart
description: A restart of the operator must leave a settled cluster alone.
tags: [extended]
origin: https://github.com/Altinity/clickhouse-operator/issues/1032
steps:
  - create
  - settle
  - write: 10
  - operator: restart
  - hold: 1
  - settle
  - scale: {group: first, by: 1}
  - settle
