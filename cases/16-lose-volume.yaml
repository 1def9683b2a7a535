apiVersion: shakedown/v1
kind: Case
name: lose-volume
description: A member that loses its volume must join again, whether it is the first or the last.
tags: [extended]
origin: https://github.com/Altinity/clickhouse-operator/issues/969
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - delete: {volume: last}
  - settle
  - delete: {volume: first}
  - settle
  - scale: {group: first, by: 1}
  - settle
