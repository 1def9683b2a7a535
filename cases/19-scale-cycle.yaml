apiVersion: shakedown/v1
kind: Case
name: scale-cycle
description: Members must come and go twice over, with the volumes that each policy promises.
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
