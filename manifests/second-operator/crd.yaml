apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ensembles.second.shakedown.test
spec:
  group: second.shakedown.test
  scope: Namespaced
  names: {kind: Ensemble, plural: ensembles, singular: ensemble}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          description: Members that are peers, each with a volume.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [members, image, storage]
              properties:
                members: {type: integer, minimum: 1, maximum: 100, description: How many members there are.}
                image: {type: string, minLength: 1, description: The members' image with its registry and tag. A change starts a rollout.}
                storage: {type: string, pattern: "^[1-9][0-9]{0,5}(Mi|Gi|Ti)$", description: The least size of each volume.}
                storageClassName: {type: string, description: The class of new volumes.}
                serviceAnnotations: {type: object, additionalProperties: {type: string}, description: More annotations for the Service.}
                stopped: {type: boolean, default: false, description: Removes the pods and keeps the volumes.}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                lastSerial: {type: integer, description: The highest serial that a bare pod has been given.}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
