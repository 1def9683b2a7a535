apiVersion: shakedown/v1
kind: Case
name: partition-leader
description: A leader that is cut off under writes must step down before another takes over, and lose no more writes than promised.
tags: [extended, day-two]
origin: https://github.com/cloudnative-pg/cloudnative-pg/issues/7407
steps:
  - create: {redundant: true}
  - settle
  - write: 10
  - keepWriting
  - partition: {of: leader}
  - waitFor: failover
  - hold: 3
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
