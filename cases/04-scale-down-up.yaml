apiVersion: shakedown/v1
kind: Case
name: scale-down-up
description: A member that returns right after a scale-down must get its old PVC or a new one, as the volume policy says.
tags: [core]
origin: https://github.com/pravega/zookeeper-operator/issues/513
needs: [scale-down]
steps:
  - create: {sizes: {first: min + 2}}
  - settle
  - write: 20
  - scale: {group: first, by: -2}
  # To settle or to nudge here would give a late clean-up its chance, and hide the bug.
  - waitFor: removed-pods-gone
  - scale: {group: first, by: 2}
  - settle
