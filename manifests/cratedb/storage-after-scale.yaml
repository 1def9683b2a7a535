apiVersion: shakedown/v1
kind: Case
name: storage-after-scale
description: Volumes must grow even if that is asked for while a scale-down is still being handled.
steps:
  - create: {sizes: {hot: 2}}
  - settle
  - scale: {group: hot, to: 1}
  - waitFor: removed-pods-gone
  - change: storage
  - settle
