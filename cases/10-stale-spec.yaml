apiVersion: shakedown/v1
kind: Case
name: stale-spec
description: An operator that restarts with an older, smaller spec in its cache must not scale the cluster down.
tags: [extended]
origin: https://github.com/pravega/zookeeper-operator/issues/314
needs: [scale-down]
steps:
  - create: {sizes: {first: min + 1}}
  - settle
  - scale: {group: first, by: -1}
  - settle
  - scale: {group: first, by: 1}
  - settle
  - write: 10
  - operator: restart-stale
  - hold: 1
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
