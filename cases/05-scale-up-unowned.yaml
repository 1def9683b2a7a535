apiVersion: shakedown/v1
kind: Case
name: scale-up-unowned
description: A workload that has lost its owner reference must still be scaled, or the operator must report why not.
tags: [core]
origin: https://github.com/m3db/m3db-operator/issues/267
steps:
  - create
  - settle
  # The control: growing works while every workload has its owner.
  - scale: {group: all, by: 1}
  - settle
  - disown: first
  - scale: {group: all, by: 1}
  - settle
