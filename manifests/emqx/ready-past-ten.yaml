apiVersion: shakedown/v1
kind: Case
name: ready-past-ten
description: A resource with twelve healthy cores must count twelve, and must turn Ready.
steps:
  - create
  - settle
  # The control: with ten cores, no pod's name is the start of another's.
  - scale: {group: core, to: 10}
  - settle
  - assert: &ready
      eventually: >
        resource.status.coreNodesStatus.readyReplicas == resource.spec.coreTemplate.spec.replicas
        && resource.status.conditions.exists(c, c.type == "Ready" && c.status == "True")
  - scale: {group: core, to: 12}
  - settle
  - assert: *ready
