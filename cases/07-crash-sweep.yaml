apiVersion: shakedown/v1
kind: Case
name: crash-sweep
description: An operator that is killed after any of its writes must finish the job when it starts again.
tags: [extended]
origin: https://github.com/Orange-OpenSource/casskop/issues/370
steps:
  - create
  - settle
  - sweep: [kill]
  # Creation is swept as a second one, since the first is the control.
  - delete: {resource: background}
  - settle
  - recreate
  - settle
  - write: 5
  - scale: {group: first, by: 1}
  - settle
  - optional: {scale: {group: first, by: -1}}
  - settle
  - optional: {change: template}
  - settle
  - scale: {group: first, by: 1}
  - settle
