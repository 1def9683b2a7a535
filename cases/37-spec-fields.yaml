apiVersion: shakedown/v1
kind: Case
name: spec-fields
description: Each field that has one of Kubernetes' own types takes effect when it is set, changed and removed.
tags: [extended]
origin: https://github.com/rabbitmq/cluster-operator/issues/968
steps:
  - create
  - settle
  - tryFields
