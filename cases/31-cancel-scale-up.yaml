apiVersion: shakedown/v1
kind: Case
name: cancel-scale-up
description: A scale-up must be undone when it is reverted before the new members have joined.
tags: [extended]
origin: https://github.com/pingcap/tidb-operator/issues/4644
needs: [scale-down]
steps:
  - create
  - settle
  - write: 10
  - onPods: {of: new, do: crash}
  - scale: {group: first, by: 2}
  - waitFor: new-pod
  - hold: 1
  - scale: {group: first, by: -2}
  - settle
  - heal
  - scale: {group: first, by: 1}
  - settle
