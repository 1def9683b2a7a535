apiVersion: shakedown/v1
kind: Case
name: slow-termination
description: A terminating pod counts as down, so a rollout must not delete the next pod yet.
tags: [extended]
origin: https://github.com/ClickHouse/clickhouse-operator/issues/261
steps:
  - create: {sizes: {first: "math.greatest(min, 2)"}}
  - settle
  - write: 10
  - keepWriting
  - onPods: {of: all, do: stop-slowly}
  - change: template
  - settle
  - heal
  - scale: {group: first, by: 1}
  - settle
