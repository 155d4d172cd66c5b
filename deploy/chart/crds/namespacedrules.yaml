# Written by make generate, from deploy/internal/crdgen.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacedrules.gavel.dev
spec:
  group: gavel.dev
  scope: Namespaced
  names:
    kind: NamespacedRule
    listKind: NamespacedRuleList
    plural: namespacedrules
    singular: namespacedrule
    categories: [gavel, gavel-policies]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Module, type: string, jsonPath: .spec.module}
        - {name: Mode, type: string, jsonPath: .status.mode}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: >-
            Validates or mutates the writes in its own namespace, of the resources that the platform allows. It reads only there.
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
                module:
                  description: What checks the writes, such as cel, pod-security or unique. Required.
                  type: string
                settings:
                  description: >-
                    The module's options. Those of cel are appliesTo, podTemplates, lookups, variables, validations and mutations.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                mode:
                  description: What a finding does. enforce, the default, denies the write; warn warns; audit only records.
                  type: string
                failurePolicy:
                  description: What happens when the rule cannot judge. Fail, the default, counts that as a finding; Ignore does not.
                  type: string
                existingViolations:
                  description: >-
                    deny, allow or allowPods. allow excuses an update that leaves an old violation as it is, and allowPods also
                    the pods of old workloads. The default is allow for cel and pod-security.
                  type: string
                helpURL:
                  description: A link that is shown with each finding.
                  type: string
                order:
                  description: Mutations run from the lowest order up, and then by name. A NamespacedRule's run before any Rule's.
                  type: integer
                  format: int32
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
                mode:
                  description: The mode of the version that is enforced.
                  type: string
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
