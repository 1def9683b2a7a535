# The five core cases for Kyverno Chainsaw. `sizes` are those of the three groups of leaders, and of the followers.
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: {name: delete-workloads, labels: {case: delete-workloads}}
spec:
  bindings: [{name: rollout, value: Rolling}, {name: revision, value: one}]
  steps:
    - name: create
      bindings: [{name: sizes, value: [2, 2, 2, 0]}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey write}
    - name: delete-first
      bindings: [{name: sizes, value: [2, 2, 2, 0]}]
      try:
        - script: {content: kubectl delete --namespace "$NAMESPACE" statefulset demo-rep0}
        - assert:
            resource: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo-rep0}, status: {readyReplicas: 2}}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey keys, check: {(trim_space($stdout)): "20"}}
    - name: delete-last
      bindings: [{name: sizes, value: [2, 2, 2, 0]}]
      try:
        - script: {content: kubectl delete --namespace "$NAMESPACE" statefulset demo-rep2}
        - assert:
            resource: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo-rep2}, status: {readyReplicas: 2}}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey keys, check: {(trim_space($stdout)): "20"}}
---
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: {name: followers-past-leaders, labels: {case: followers-past-leaders}}
spec:
  bindings: [{name: rollout, value: Rolling}, {name: revision, value: one}]
  steps:
    - name: create
      bindings: [{name: sizes, value: [1, 1, 1, 3]}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey followers, check: {(trim_space($stdout)): "3"}}
    - name: grow
      bindings: [{name: sizes, value: [1, 1, 1, 5]}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey followers, check: {(trim_space($stdout)): "5"}}
---
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: {name: recreate-rollout, labels: {case: recreate-rollout}}
spec:
  bindings: [{name: rollout, value: Recreate}, {name: revision, value: one}]
  steps:
    - name: create
      bindings: [{name: sizes, value: [1, 1, 1, 0]}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
    - name: grow
      bindings: [{name: sizes, value: [12, 1, 1, 0]}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey write}
    - name: roll-out
      bindings: [{name: sizes, value: [12, 1, 1, 0]}, {name: revision, value: two}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
        - error: {resource: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo-rep0}}}
        - script: {content: ./valkey keys, check: {(trim_space($stdout)): "20"}}
---
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: {name: scale-down-up, labels: {case: scale-down-up}}
spec:
  bindings: [{name: rollout, value: Rolling}, {name: revision, value: one}]
  steps:
    - name: create
      bindings: [{name: sizes, value: [3, 1, 1, 0]}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey write}
    - name: down-and-up
      bindings: [{name: sizes, value: [3, 1, 1, 0]}]
      try:
        - script:
            content: kubectl get --namespace "$NAMESPACE" pvc data-demo-rep0-1 data-demo-rep0-2 --output "jsonpath={.items[*].metadata.uid}"
            outputs: [{name: old, value: ($stdout)}]
        - apply: {file: resource.yaml, bindings: [{name: sizes, value: [1, 1, 1, 0]}]}
        - error: {resource: {apiVersion: v1, kind: Pod, metadata: {name: demo-rep0-1}}}
        - error: {resource: {apiVersion: v1, kind: Pod, metadata: {name: demo-rep0-2}}}
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
        - script:
            content: kubectl get --namespace "$NAMESPACE" pvc data-demo-rep0-1 data-demo-rep0-2 --output "jsonpath={.items[*].metadata.uid}"
            check: {"(contains($stdout, split($old, ' ')[0]) || contains($stdout, split($old, ' ')[1]))": false}
        - script: {content: ./valkey keys, check: {(trim_space($stdout)): "20"}}
---
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: {name: scale-up-unowned, labels: {case: scale-up-unowned}}
spec:
  bindings: [{name: rollout, value: Rolling}, {name: revision, value: one}]
  steps:
    - name: create
      bindings: [{name: sizes, value: [1, 1, 1, 0]}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
    - name: grow
      bindings: [{name: sizes, value: [2, 2, 2, 1]}]
      try:
        - apply: {file: resource.yaml}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey followers, check: {(trim_space($stdout)): "1"}}
    - name: grow-unowned
      bindings: [{name: sizes, value: [3, 3, 3, 2]}]
      try:
        - script:
            content: |
              kubectl patch --namespace "$NAMESPACE" statefulset demo-rep0 --type merge --patch '{"metadata": {"ownerReferences": null}}'
        - apply: {file: resource.yaml}
        - assert:
            resource: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo-rep0}, status: {readyReplicas: 3}}
        - assert: {file: settled.yaml}
        - script: {content: ./valkey followers, check: {(trim_space($stdout)): "2"}}
