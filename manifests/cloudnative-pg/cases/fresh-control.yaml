apiVersion: shakedown/v1
kind: Case
name: fresh-control
description: An untouched resource must equal a fresh one.
steps:
  - create
  - settle
  - compareFresh
