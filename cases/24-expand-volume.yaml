apiVersion: shakedown/v1
kind: Case
name: expand-volume
description: Volumes must grow when asked, also that of a member which is down for lack of room.
tags: [extended]
origin: https://github.com/k8ssandra/cass-operator/issues/860
steps:
  - create
  - settle
  - write: 10
  - change: storage
  - settle
  - optional: {onPods: {of: first, do: crash}}
  - change: storage
  - waitFor: volumes-grown
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
