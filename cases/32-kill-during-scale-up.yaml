apiVersion: shakedown/v1
kind: Case
name: kill-during-scale-up
description: A member that restarts while another is joining must keep its identity and its data.
tags: [extended]
origin: https://github.com/gardener/etcd-backup-restore/issues/646
steps:
  - create
  - settle
  - write: 10
  - keepWriting
  - optional: {onPods: {of: new, do: crash}}
  - scale: {group: first, by: 2}
  - waitFor: new-pod
  - delete: {pod: first}
  - hold: 1
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
