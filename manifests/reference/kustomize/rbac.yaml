# These name no namespace: they are applied into the one that the operator watches.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shakedown-reference-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shakedown-reference-operator
rules:
  - apiGroups: [reference.shakedown.test]
    resources: [valkeyclusters]
    verbs: [get, list, watch]
  - apiGroups: [reference.shakedown.test]
    resources: [valkeyclusters/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shakedown-reference-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shakedown-reference-operator
subjects:
  - kind: ServiceAccount
    name: shakedown-reference-operator
