apiVersion: apps/v1
kind: Deployment
metadata:
  name: zookeeper-operator
spec:
  selector:
    matchLabels: {name: zookeeper-operator}
  template:
    metadata:
      labels: {name: zookeeper-operator}
    spec:
      serviceAccountName: zookeeper-operator
      containers:
        - name: operator
          image: zookeeper-operator:dev
          env:
            - name: WATCH_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
