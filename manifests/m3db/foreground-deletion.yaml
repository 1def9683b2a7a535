apiVersion: shakedown/v1
kind: Case
name: foreground-deletion
description: A finalizer must end even if the members have gone first.
steps:
  - create: {sizes: {rep1: 3}}
  - settle
  - scale: {group: rep1, to: 1}
  - waitFor: removed-pods-gone
  - scale: {group: rep1, to: 3}
  - settle
  - delete: {resource: foreground}
  - settle
