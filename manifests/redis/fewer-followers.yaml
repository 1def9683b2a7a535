apiVersion: shakedown/v1
kind: Case
name: fewer-followers
description: A new follower must join, even when there are fewer followers than leaders.
steps:
  - create
  - settle
  - scale: {group: leaders, to: 5}
  - settle
  - scale: {group: followers, to: 4}
  - settle
