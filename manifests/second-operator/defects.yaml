# Each defect of the second operator, a mode that can have it, a case that catches it, and the check that it breaks.
# `steps` stand for a case of one's own, and follow `create` and `settle`.
- {defect: leaks-secret, mode: bare-pods, case: delete-resource, check: cleanup, says: Secret demo}
- {defect: leaks-budget, mode: bare-pods, case: delete-resource, check: cleanup, says: PodDisruptionBudget demo}
- {defect: leaks-role, mode: bare-pods, case: delete-resource, check: cleanup, says: Role demo}
- {defect: rewrites-secret, mode: bare-pods, case: idle, check: quiet, says: Secret demo}
- {defect: rewrites-budget, mode: bare-pods, case: idle, check: quiet, says: PodDisruptionBudget demo}
- {defect: rewrites-role, mode: bare-pods, case: idle, check: quiet, says: Role demo}
- {defect: writes-no-change, mode: bare-pods, case: idle, check: quiet, says: demo}
- {defect: never-restores-secret, mode: bare-pods, case: delete-children, check: converges, says: Secret demo}
- {defect: never-restores-budget, mode: bare-pods, case: delete-children, check: converges, says: PodDisruptionBudget demo}
- {defect: never-restores-role, mode: bare-pods, case: delete-children, check: converges, says: Role demo}
- {defect: stays-ready, mode: bare-pods, case: kill-majority, check: honest-status, says: no pod is up}
- {defect: keeps-annotations, mode: bare-pods, case: metadata-edit, check: converges, says: annotation}
- defect: keeps-annotations
  mode: bare-pods
  case: fresh-after-annotation
  steps:
    - "patch: {metadata: {annotations: {example.test/note: a}}}"
    - "assert: {eventually: 'services.all(s, \"example.test/note\" in s.metadata.annotations)'}"
    - "patch: {metadata: {annotations: {example.test/note: null}}}"
    - settle
    - compareFresh
  check: same-as-fresh
  says: example.test/note
- {defect: deletes-idle-pod, mode: bare-pods, case: idle, check: no-restart, says: demo-1}
- {defect: panics, mode: bare-pods, case: idle, check: operator-alive, says: exited}
- {defect: ignores-service-annotations, mode: bare-pods, case: spec-fields, check: field-read, says: spec.serviceAnnotations}
- defect: needs-service-annotations
  mode: bare-pods
  case: without-service-annotations
  steps: ["set: {spec.serviceAnnotations: null}"]
  check: operator-alive
  says: exited
- {defect: recreates-on-restart, mode: set-per-member, case: operator-restart, check: no-destroy, says: StatefulSet demo-0}
- {defect: ignores-unowned, mode: set-per-member, case: scale-up-unowned, check: converges, says: lost its owner reference}
- {defect: stop-deletes-claims, mode: set-per-member, case: stop-start, check: no-destroy, says: data-demo-0-0}
- {defect: never-reverts, mode: set-per-member, case: bad-rollout, check: converges, says: old template}
