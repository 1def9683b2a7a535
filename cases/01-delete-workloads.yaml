apiVersion: shakedown/v1
kind: Case
name: delete-workloads
description: A deleted StatefulSet or other workload must come back with its data, whichever group it belongs to.
tags: [core]
origin: https://github.com/m3db/m3db-operator/issues/177
steps:
  - create: {sizes: {leader: "math.greatest(min, 2)"}}
  - settle
  - write: 20
  - delete: {workload: first}
  - settle
  - delete: {workload: last}
  - settle
