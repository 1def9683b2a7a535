apiVersion: shakedown/v1
kind: Case
name: scale-cycle
description: Scaling down and up twice must work, and keep or delete PVCs as each volume policy says.
tags: [extended]
origin: https://github.com/pingcap/tidb-operator/issues/2699
needs: [scale-down]
variants: [{volumesOnScaleDown: delete}, {volumesOnScaleDown: retain}, {volumesOnScaleDown: replace}]
steps:
  - create: {sizes: {first: min + 1}}
  - settle
  - write: 10
  - scale: {group: first, by: -1}
  - settle
  - scale: {group: first, by: 1}
  - settle
  - scale: {group: first, by: -1}
  - settle
  - scale: {group: first, by: 1}
  - settle
