apiVersion: shakedown/v1
kind: Case
name: parameter
description: A parameter must reach the running server, and go again when it is removed.
steps:
  - create
  - settle
  - patch: {spec: {postgresql: {parameters: {work_mem: 8MB}}}}
  - expect: {exec: [psql, -XU, postgres, -Atc, show work_mem], on: all, ask: each, expect: ^8MB$}
  - settle
  - patch: [{op: remove, path: /spec/postgresql/parameters/work_mem}]
  - expect: {exec: [psql, -XU, postgres, -Atc, show work_mem], on: all, ask: each, expect: ^4MB$}
  - settle
