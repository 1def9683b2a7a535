apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: toys.toy.test}
spec:
  group: toy.test
  scope: Namespaced
  names: {kind: Toy, plural: toys}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
