# The output of `shakedown-reference-operator crd`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeyclusters.reference.shakedown.test
spec:
  group: reference.shakedown.test
  names:
    kind: ValkeyCluster
    plural: valkeyclusters
    singular: valkeycluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[0].status
      name: Ready
      type: string
    - jsonPath: .status.readyLeaders
      name: Leaders
      type: integer
    - jsonPath: .status.readyFollowers
      name: Followers
      type: integer
    - jsonPath: .status.conditions[0].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A group of Valkey servers.
        properties:
          spec:
            description: Independent Valkey leaders that each hold a share of the keys, and followers that copy them.
            properties:
              env:
                default: []
                description: More environment for every pod. A change starts a rollout.
                items:
                  properties:
                    name:
                      minLength: 1
                      type: string
                    value:
                      default: ''
                      type: string
                  required:
                  - name
                  type: object
                type: array
              followers:
                default: 0
                description: The size of NAME-follower, whose pods are spread evenly over all leaders.
                format: uint16
                maximum: 65535.0
                minimum: 0.0
                type: integer
              image:
                description: An image with valkey-server on its PATH. A change starts a rollout.
                minLength: 1
                type: string
              leaders:
                description: One StatefulSet for each entry, named NAME-rep0, NAME-rep1 and so on.
                items:
                  properties:
                    replicas:
                      description: How many leaders this group has.
                      format: uint16
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                  required:
                  - replicas
                  type: object
                maxItems: 100
                type: array
              rollout:
                default: Rolling
                description: Rolling replaces pods one at a time. Recreate starts a new StatefulSet, then drains and deletes the old one.
                enum:
                - Rolling
                - Recreate
                type: string
              volumes:
                default:
                  size: 1Gi
                  onScaleDown: Delete
                  onDelete: Retain
                description: Each member's volume, and what becomes of it.
                properties:
                  onDelete:
                    default: Retain
                    description: What becomes of the claims when this resource is deleted.
                    enum:
                    - Delete
                    - Retain
                    type: string
                  onScaleDown:
                    default: Delete
                    description: What becomes of the claim of a member that is removed, by a scale-down or by Recreate.
                    enum:
                    - Delete
                    - Retain
                    type: string
                  size:
                    default: 1Gi
                    description: The storage that each member asks for.
                    pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$
                    type: string
                  storageClassName:
                    description: The cluster's default class if absent.
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: size cannot be changed
                  rule: self.size == oldSelf.size
                - message: storageClassName cannot be changed
                  rule: 'has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName)'
            required:
            - image
            - leaders
            type: object
          status:
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready is True once the observed generation is fully reached.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              followers:
                default: 0
                description: Follower pods that exist.
                format: uint32
                minimum: 0.0
                type: integer
              leaders:
                default: 0
                description: Leader pods that exist.
                format: uint32
                minimum: 0.0
                type: integer
              observedGeneration:
                default: 0
                description: The generation that the rest of the status speaks of.
                format: int64
                type: integer
              readyFollowers:
                default: 0
                description: Follower pods that are ready and answer.
                format: uint32
                minimum: 0.0
                type: integer
              readyLeaders:
                default: 0
                description: Leader pods that are ready and answer.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: ValkeyCluster
        type: object
        x-kubernetes-validations:
        - message: the name must have at most 36 characters and no dot
          rule: self.metadata.name.matches('^[^.]{1,36}$')
    served: true
    storage: true
    subresources:
      status: {}
