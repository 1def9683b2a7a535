apiVersion: shakedown/v1
kind: Case
name: cancel-scale-down
description: All members must work again when a scale-down is reverted after the operator has begun it.
tags: [extended]
origin: https://github.com/pingcap/tidb-operator/issues/720
needs: [scale-down]
steps:
  - create: {sizes: {first: min + 2}}
  - settle
  - write: 10
  # The operator gets as far as its first write, and then waits for the API server until the size is restored.
  - onRequest: {do: stall}
  - scale: {group: first, by: -2}
  - waitFor: fault
  - scale: {group: first, by: 2}
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
