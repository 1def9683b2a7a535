apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shakedown-second-operator
rules:
  - {apiGroups: [second.shakedown.test], resources: [ensembles], verbs: [get, list, watch]}
  - {apiGroups: [second.shakedown.test], resources: [ensembles/status], verbs: [patch]}
  - {apiGroups: [second.shakedown.test], resources: [ensembles/finalizers], verbs: [update]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch]}
  # It can grant `get` in a Role only if it has that right itself.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, create, patch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [list, watch, create, patch]}
