apiVersion: shakedown/v1
kind: Case
name: drain-node
description: Draining each node in turn must end, and the disruption budgets must let no more members go at once than promised.
tags: [extended, day-two]
origin: https://github.com/cloudnative-pg/cloudnative-pg/issues/10103
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - drain
  - settle
  - scale: {group: first, by: 1}
  - settle
