apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: toy
  annotations: {cert-manager.io/inject-ca-from: toy-system/serving}
webhooks:
  - name: check.toy.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: toy, namespace: toy-system, path: /check}}
    rules: [{apiGroups: [toy.test], apiVersions: [v1], resources: [toys], operations: [CREATE]}]
