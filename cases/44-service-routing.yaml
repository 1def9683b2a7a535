apiVersion: shakedown/v1
kind: Case
name: service-routing
description: Each Service must select the members that it is for and none of a neighbour, and a leader's Service must follow a failover.
tags: [extended, day-two]
origin: https://github.com/OT-CONTAINER-KIT/redis-operator/issues/1544
steps:
  - create: {redundant: true}
  - settle
  - waitFor: services
  - onPods: {of: leader, do: crash}
  - waitFor: failover
  - waitFor: services
  - heal
  - settle
  - scale: {group: first, by: 1}
  - settle
  - waitFor: services
  - optional: {neighbour: create-beside}
  - hold: 1
  - settle
  - waitFor: services
