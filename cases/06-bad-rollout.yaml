apiVersion: shakedown/v1
kind: Case
name: bad-rollout
description: A rollout whose pods never start must not take more pods down than allowed, and must recover when it is reverted.
tags: [extended]
origin: https://github.com/strimzi/strimzi-kafka-operator/issues/1001
steps:
  - create: {sizes: {first: "math.greatest(min, 2)"}}
  - settle
  - write: 10
  - change: broken-template
  - waitFor: new-pod
  - hold: 2
  - change: revert
  - settle
  - scale: {group: first, by: 1}
  - settle
