apiVersion: shakedown/v1
kind: Case
name: followers-past-leaders
description: Every follower must join, even when there are more followers than leaders.
tags: [core]
origin: https://github.com/OT-CONTAINER-KIT/redis-operator/issues/310
needs: [members]
steps:
  - create: {sizes: {follower: "math.greatest(min, leaders)"}}
  - settle
  - scale: {group: follower, by: 2}
  - settle
