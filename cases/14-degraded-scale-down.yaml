apiVersion: shakedown/v1
kind: Case
name: degraded-scale-down
description: A scale-down while the leaving member is down must not lose its data, or leave it in the member list of the application.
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
