# Written by make generate, from deploy/internal/crdgen.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: exceptions.gavel.dev
spec:
  group: gavel.dev
  scope: Cluster
  names:
    kind: Exception
    listKind: ExceptionList
    plural: exceptions
    singular: exception
    categories: [gavel, gavel-policies]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Rules, type: string, jsonPath: .spec.rules}
        - {name: Owner, type: string, jsonPath: .spec.owner}
        - {name: Expires, type: string, jsonPath: .spec.expires}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: >-
            Excuses findings of Rules and of other languages' policies.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The same as in a policy file.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                rules:
                  description: The names of the rules to excuse. Required.
                  type: array
                  items: {type: string}
                codes:
                  description: Excuses only the findings with these codes. Empty means all.
                  type: array
                  items: {type: string}
                images:
                  description: Excuses only what containers with such an image cause. * and ? are wildcards.
                  type: array
                  items: {type: string}
                expires:
                  description: When it ends, such as 2027-03-01T00:00:00Z.
                  type: string
                owner:
                  description: Who answers for it.
                  type: string
                reason:
                  description: Why it is needed.
                  type: string
                match:
                  description: Which writes it applies to, as in a ValidatingAdmissionPolicy's matchConstraints.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    resourceRules:
                      description: Any one of them must match.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          apiGroups: {type: array, items: {type: string}, description: 'The core group is "". "*" is any.'}
                          apiVersions: {type: array, items: {type: string}, description: 'Such as v1, or "*".'}
                          resources: {type: array, items: {type: string}, description: "Plurals, such as pods or deployments/scale."}
                          operations: {type: array, items: {type: string}, description: 'CREATE, UPDATE, DELETE, CONNECT or "*".'}
                          resourceNames: {type: array, items: {type: string}, description: Only the objects with these names.}
                          scope: {type: string, description: 'Cluster, Namespaced or "*".'}
                    excludeResourceRules:
                      description: None of them may match.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          apiGroups: {type: array, items: {type: string}, description: 'The core group is "". "*" is any.'}
                          apiVersions: {type: array, items: {type: string}, description: 'Such as v1, or "*".'}
                          resources: {type: array, items: {type: string}, description: "Plurals, such as pods or deployments/scale."}
                          operations: {type: array, items: {type: string}, description: 'CREATE, UPDATE, DELETE, CONNECT or "*".'}
                          resourceNames: {type: array, items: {type: string}, description: Only the objects with these names.}
                          scope: {type: string, description: 'Cluster, Namespaced or "*".'}
                    namespaceSelector:
                      description: Selects by the labels of the object's namespace.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              key: {type: string}
                              operator: {type: string, description: "In, NotIn, Exists or DoesNotExist."}
                              values: {type: array, items: {type: string}}
                    objectSelector:
                      description: Selects by the object's labels.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              key: {type: string}
                              operator: {type: string, description: "In, NotIn, Exists or DoesNotExist."}
                              values: {type: array, items: {type: string}}
                    matchPolicy:
                      description: Equivalent, the default, also matches a resource's other versions. Exact does not.
                      type: string
                matchConditions:
                  description: CEL expressions that must all be true of a write.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name: {type: string}
                      expression: {type: string}
            status:
              description: Written by Gavel.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status is about.
                  type: integer
                  format: int64
                conditions:
                  description: Ready is true when every live replica enforces the object, and the API server has taken up the webhooks for it.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                      reason:
                        description: Enforced, Pending, Invalid, NameTaken, LimitExceeded, NoSuchRule, Expired, ReadForbidden, NamespaceExcluded or Suspended.
                        type: string
                      message: {type: string}
                warnings:
                  description: What gavel lint warns of.
                  type: array
                  items: {type: string}
                lastGood:
                  description: The newest version that loaded. It is enforced while a later one does not load.
                  type: object
                  properties:
                    generation: {type: integer, format: int64}
                    spec: {type: string, description: Its spec as JSON.}
