apiVersion: shakedown/v1
kind: Case
name: second-upgrade
description: A new image must be rolled out even if it is asked for in the middle of the last rollout.
steps:
  - create
  - settle
  - change: template
  - waitFor: new-pod
  - change: template
  - settle
