apiVersion: v1
kind: ServiceAccount
metadata:
  name: redis-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: redis-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redis-operator}
subjects:
  - {kind: ServiceAccount, name: redis-operator, namespace: "${{ namespace }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis-operator
spec:
  selector:
    matchLabels: {app: redis-operator}
  template:
    metadata:
      labels: {app: redis-operator}
    spec:
      serviceAccountName: redis-operator
      containers:
        - name: operator
          image: redis-operator:dev
          imagePullPolicy: IfNotPresent
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          readinessProbe:
            httpGet: {port: 8081, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 10
