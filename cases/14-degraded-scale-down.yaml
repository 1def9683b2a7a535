apiVersion: shakedown/v1
kind: Case
name: degraded-scale-down
description: A scale-down must not drop a leaving member that is down, with its data and its seat in the application.
tags: [extended]
origin: https://github.com/cockroachdb/cockroach-operator/issues/1151
needs: [scale-down]
steps:
  - create: {sizes: {first: min + 2}}
  - settle
  - write: 10
  - onPods: {of: first, which: last, do: crash}
  - scale: {group: first, by: -2}
  - hold: 2
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
