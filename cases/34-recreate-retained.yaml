apiVersion: shakedown/v1
kind: Case
name: recreate-retained
description: A resource that is created again on its retained PVCs must come up with its data.
tags: [extended]
origin: https://github.com/oracle/mysql-operator/issues/250
steps:
  - create: {with: {volumesOnDelete: retain}}
  - settle
  - write: 10
  - delete: {resource: background}
  - settle
  - recreate: {keepVolumes: true}
  - settle
  - scale: {group: first, by: 1}
  - settle
