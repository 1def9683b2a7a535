apiVersion: shakedown/v1
kind: Case
name: api-error-sweep
description: A conflict, an error or a lost answer in any one API request must do no harm.
tags: [extended]
origin: https://github.com/zalando/postgres-operator/issues/2031
steps:
  - create
  - settle
  - sweep: [error, conflict, no-answer]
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
