apiVersion: shakedown/v1
kind: Case
name: switchover
description: A switchover, as `kubectl cnpg promote` orders it, must move the primary and keep the data.
steps:
  - create: {sizes: {first: 2}}
  - settle
  - write: 5
  - keepWriting
  - patchObject:
      subresource: status
      patch: {status: {targetPrimary: "${{ name }}-2", phase: Switchover in progress}}
  - await: {until: object.status.currentPrimary.endsWith("-2")}
  - settle
