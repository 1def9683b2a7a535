apiVersion: shakedown/v1
kind: Case
name: delete-resource
description: Deleting the resource must finish in the background, in the foreground and with a member down, and keep or delete PVCs as the policy says.
tags: [extended]
origin: https://github.com/mariadb-operator/mariadb-operator/issues/1123
variants: [{volumesOnDelete: delete}, {volumesOnDelete: retain}]
steps:
  - create
  - settle
  - delete: {resource: background}
  - settle
  - recreate
  - settle
  # Pods that take a while to stop keep the resource there for long enough to show a loop.
  - optional: {onPods: {of: all, do: stop-slowly}}
  - delete: {resource: foreground}
  - settle
  - recreate
  - settle
  - optional: {onPods: {of: first, do: crash}}
  - delete: {resource: background}
  - settle
