apiVersion: shakedown/v1
kind: Case
name: lagged-cache
description: An operator whose cache lags behind its own writes must still create and roll out a cluster.
tags: [extended]
origin: https://github.com/cloudnative-pg/cloudnative-pg/issues/10988
steps:
  - create
  - settle
  - delete: {resource: background}
  - settle
  # Long enough for several reconciles.
  - onWatch: {of: children, do: delay, by: 3s}
  - recreate
  - settle
  - heal
  - write: 10
  - onWatch: {of: workloads, do: delay}
  - optional: {change: template}
  - settle
  - scale: {group: first, by: 1}
  - settle
