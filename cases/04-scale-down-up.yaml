apiVersion: shakedown/v1
kind: Case
name: scale-down-up
description: After a scale-down and an immediate scale-up, a pod must get a new PVC, or its old one if the policy is to retain PVCs.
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
