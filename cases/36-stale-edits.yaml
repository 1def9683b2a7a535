apiVersion: shakedown/v1
kind: Case
name: stale-edits
description: An operator that restarts with a cache from before a PVC expansion, a resume or a new label must leave the members and their workloads alone.
tags: [extended]
origin: https://github.com/rabbitmq/cluster-operator/issues/653
steps:
  - create
  - settle
  - write: 10
  - optional: {change: storage}
  - settle
  - optional: {operator: restart-stale}
  - optional: {hold: 1}
  - heal
  - settle
  - optional: {change: stop}
  - settle
  - optional: {change: resume}
  - settle
  - optional: {operator: restart-stale}
  - optional: {hold: 1}
  - heal
  - settle
  - optional: {change: metadata}
  - settle
  - optional: {operator: restart-stale}
  - optional: {hold: 1}
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
