apiVersion: shakedown/v1
kind: Case
name: drift
description: A child whose replicas, image or selector was edited by hand must be put right.
tags: [extended, day-two]
origin: https://github.com/druid-io/druid-operator/issues/108
steps:
  - create: {sizes: {first: "math.greatest(min, 2)"}}
  - settle
  - write: 10
  - drift: replicas
  - settle
  - drift: image
  - settle
  - drift: selector
  - settle
