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
  - optional: {change: storage}
  - settle
  # Nothing shows when an edit of metadata is done, so it shares the wait of another.
  - scale: {group: first, by: 1}
  - optional: {change: metadata}
  - settle
  - optional: {scale: {group: first, by: -1}}
  - settle
  - optional: {change: template}
  - settle
  - optional: {change: stop}
  - settle
  - optional: {change: resume}
  - settle
  - scale: {group: first, by: 1}
  - settle
