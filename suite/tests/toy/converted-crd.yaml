apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: games.toy.test}
spec:
  group: toy.test
  scope: Namespaced
  names: {kind: Game, plural: games}
  versions:
    - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {caBundle: Cg==, service: {name: toy, namespace: toy-system, path: /convert}}
