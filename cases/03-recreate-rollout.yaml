apiVersion: shakedown/v1
kind: Case
name: recreate-rollout
description: A rollout that creates a new workload must empty the old one, and never scale it up.
tags: [core]
origin: https://github.com/emqx/emqx-operator/issues/1105
steps:
  - create: {with: {rollout: recreate}}
  - settle
  # From the eleventh member on, one pod's name (x-1) is the start of another's (x-10).
  - scale: {group: first, to: 12}
  - settle
  - write: 20
  - change: template
  - settle
