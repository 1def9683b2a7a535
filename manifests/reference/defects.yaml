# Each defect of the reference operator, a case that catches it, and the check that it breaks there.
- {defect: count-as-index, case: delete-workloads, check: converges}
- {defect: pair-by-ordinal, case: followers-past-leaders, check: membership}
- {defect: drain-by-status, case: recreate-rollout, check: no-runaway}
- {defect: late-volume-cleanup, case: scale-down-up, check: volumes}
- {defect: exists-means-done, case: scale-up-unowned, check: converges}
