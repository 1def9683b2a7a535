apiVersion: shakedown/v1
kind: Case
name: scale-down
description: A cluster that holds data must keep it when it shrinks, by one member or by several.
tags: [extended]
origin: https://github.com/cockroachdb/cockroach-operator/issues/542
needs: [scale-down]
steps:
  - create: {sizes: {first: min + 3 * step}}
  - settle
  - write: 10
  - keepWriting
  - scale: {group: first, by: -step}
  - settle
  - scale: {group: first, to: min}
  - settle
