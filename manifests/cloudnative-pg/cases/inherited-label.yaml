apiVersion: shakedown/v1
kind: Case
name: inherited-label
description: A label that the children inherit must go when it is removed from the resource.
steps:
  - create
  - settle
  - patch: {spec: {inheritedMetadata: {labels: {team: a}}}}
  - assert: {eventually: 'services.all(s, "team" in s.metadata.labels) && pods.all(p, "team" in p.metadata.labels)'}
  - settle
  - patch: {spec: {inheritedMetadata: null}}
  - settle
  - compareFresh
