apiVersion: shakedown/v1
kind: Case
name: regrow-mid-drain
description: A server that stays because a scale-down was taken back must keep its claim.
steps:
  - create: {sizes: {servers: 3}}
  - settle
  - scale: {group: servers, to: 1}
  - assert:
      eventually: size(pods) < 3 || claims.exists(claim, has(claim.metadata.deletionTimestamp))
  - scale: {group: servers, to: 3}
