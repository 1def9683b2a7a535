apiVersion: shakedown/v1
kind: Case
name: orphan-workload
description: A workload that is deleted without its pods must come back and adopt them, with no restart.
tags: [extended]
origin: https://github.com/Altinity/clickhouse-operator/issues/970
steps:
  - create
  - settle
  - write: 10
  - delete: {orphan: first}
  - settle
  - scale: {group: first, by: 1}
  - settle
