apiVersion: apps/v1
kind: Deployment
metadata:
  name: shakedown-reference-operator
spec:
  replicas: 1
  # There is no leader election, so two must never run at once.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: shakedown-reference-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shakedown-reference-operator
    spec:
      serviceAccountName: shakedown-reference-operator
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: shakedown-reference-operator:dev
          imagePullPolicy: IfNotPresent
          env:
            - name: WATCH_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: DEFECT
              value: "${{ values.defect }}"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
