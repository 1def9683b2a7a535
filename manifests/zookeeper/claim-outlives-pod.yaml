apiVersion: shakedown/v1
kind: Case
name: claim-outlives-pod
description: A scale-down must not delete the claim of a server that has not been told to stop.
steps:
  - create: {sizes: {servers: 3}}
  - settle
  - assert:
      always: >
        claims.all(claim, !has(claim.metadata.deletionTimestamp) || !pods.exists(pod,
          "data-" + pod.metadata.name == claim.metadata.name && !has(pod.metadata.deletionTimestamp)))
  - scale: {group: servers, to: 1}
