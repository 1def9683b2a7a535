# Laid out as Kubebuilder does it: a namespace of its own, and certificates from cert-manager.
apiVersion: v1
kind: Namespace
metadata: {name: toy-system}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: self-signed, namespace: toy-system}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving, namespace: toy-system}
spec: {secretName: serving, dnsNames: [toy.toy-system.svc], issuerRef: {name: self-signed}}
---
apiVersion: v1
kind: Service
metadata: {name: toy, namespace: toy-system}
spec: {selector: {app: toy}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: toy, namespace: toy-system}
spec:
  replicas: "${{ values.replicas }}"
  selector: {matchLabels: {app: toy}}
  template:
    metadata: {labels: {app: toy}}
    spec:
      containers:
        - name: toy
          image: "${{ values.image }}"
          args: [--exact, "operator::tests::toy::serve", --ignored, --nocapture]
          env: [{name: TOY_ADDRESS, value: "${{ values.address }}"}, {name: TOY_CERTIFICATES, value: /certificates}]
          volumeMounts: [{name: certificates, mountPath: /certificates}]
      volumes: [{name: certificates, secret: {secretName: "${{ values.secret }}"}}]
