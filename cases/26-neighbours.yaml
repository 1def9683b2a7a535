apiVersion: shakedown/v1
kind: Case
name: neighbours
description: A second resource, healthy or broken, must not change the first or block its reconciles.
tags: [extended]
origin: https://github.com/AmadeusITGroup/Redis-Operator/issues/42
steps:
  - create
  - settle
  - write: 10
  # The control: growing works while the resource is alone.
  - scale: {group: first, by: 1}
  - settle
  - neighbour: create
  - hold: 1
  - settle
  - neighbour: break
  - scale: {group: first, by: 1}
  - settle
  - neighbour: delete
  - hold: 1
  - settle
