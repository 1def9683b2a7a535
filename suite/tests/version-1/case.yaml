# A case as it was stored with format 1, with every kind of step. It is never rewritten.
apiVersion: shakedown/v1
kind: Case
name: stored
description: Every step of format 1 must still be understood.
tags: [stored]
origin: https://example.org/1
needs: [scale-down, members, data]
variants: [{volumesOnDelete: retain}]
steps:
  - create: {sizes: {first: min + 2}, with: {rollout: rolling}, redundant: true}
  - settle
  - write: 10
  - keepWriting
  - assert: {always: size(claims) <= 100}
  - scale: {group: first, by: -1}
  - waitFor: removed-pods-gone
  - scale: {group: rep0, to: size + 1, template: true}
  - waitFor: new-pod
  - settle: {nudge: false}
  - change: template
  - change: broken-template
  - hold: 2
  - change: revert
  - change: metadata
  - change: no-metadata
  - change: storage
  - waitFor: volumes-grown
  - change: stop
  - settle
  - change: resume
  - settle
  - patch: {spec: {followers: 6}}
  - patch: [{op: replace, path: /spec/followers, value: 7}]
  - assert: {eventually: "pods.all(p, p.metadata.namespace == namespace)"}
  - run: ["true", "${{ name }}"]
  - disown: first
  - delete: {workload: first}
  - delete: {orphan: last}
  - delete: {pod: leader}
  - delete: {pods: most}
  - delete: {volume: first}
  - delete: children
  - settle
  - onRequest: {do: error, verb: patch, resource: statefulsets, name: "*", nth: 2, ifSent: true}
  - waitFor: fault
  - onWatch: {of: workloads, do: delay, by: 1m30s}
  - onWatch: {of: resource, do: cut}
  - onWatch: {of: resource, do: expire}
  - optional: {onPods: {of: first, which: last, do: crash}}
  - waitFor: failover
  - operator: stop
  - operator: start
  - operator: restart
  - operator: restart-stale
  - heal
  - neighbour: create
  - neighbour: break
  - neighbour: delete
  - delete: {resource: foreground}
  - settle
  - recreate: {keepVolumes: true}
  - settle
