apiVersion: shakedown/v1
kind: Case
name: node-loss
description: When a leader dies and its pod object stays, another member must take over, and only one may lead after it returns.
tags: [extended]
origin: https://github.com/spotahome/redis-operator/issues/674
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - onPods: {of: leader, do: vanish}
  - waitFor: failover
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
