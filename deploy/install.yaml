# Rendered from deploy/chart by make manifest.
apiVersion: v1
kind: Namespace
metadata:
  name: gavel-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Source: gavel/crds/clusterresourcequotas.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcequotas.gavel.dev
spec:
  group: gavel.dev
  scope: Cluster
  names:
    kind: ClusterResourceQuota
    listKind: ClusterResourceQuotaList
    plural: clusterresourcequotas
    singular: clusterresourcequota
    shortNames: [crq]
    categories: [gavel]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Hard, type: string, jsonPath: .spec.quota.hard}
        - {name: Used, type: string, jsonPath: .status.total.used}
        - {name: Counted, type: string, jsonPath: '.status.conditions[?(@.type=="Counted")].status'}
        - {name: Enforced, type: string, jsonPath: '.status.conditions[?(@.type=="Enforced")].status'}
        - {name: Exceeded, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Exceeded")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One quota shared by every namespace that a selector picks.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [selector, quota]
              properties:
                selector:
                  description: The namespaces that share the quota. If both parts are given, both must match.
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.labels) || has(self.annotations) && size(self.annotations) > 0
                      message: must restrict the selected projects
                  properties:
                    labels:
                      description: Matches a namespace's labels.
                      type: object
                      nullable: true
                      x-kubernetes-map-type: atomic
                      x-kubernetes-validations:
                        - rule: >-
                            has(self.matchLabels) && size(self.matchLabels) > 0 ||
                            has(self.matchExpressions) && size(self.matchExpressions) > 0
                          message: must restrict the selected projects
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                type: string
                              values:
                                type: array
                                items: {type: string}
                    annotations:
                      description: Every pair must be among a namespace's annotations.
                      type: object
                      nullable: true
                      additionalProperties: {type: string}
                quota:
                  description: The same as a ResourceQuota's spec.
                  type: object
                  properties:
                    hard:
                      description: The limit of each resource name, over all selected namespaces. None may be negative.
                      type: object
                      # A quantity may be a string or any number, such as 0.5, and no one type says that.
                      # So there is no type, and allOf and not refuse maps, lists and booleans.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        minimum: 0
                        maxLength: 64
                        pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
                        allOf: [{minProperties: 1}, {maxProperties: 0}, {minItems: 1}, {maxItems: 0}]
                        not: {enum: [true, false]}
                    scopes:
                      description: Only objects that match every scope are counted.
                      type: array
                      items:
                        type: string
                        enum: [Terminating, NotTerminating, BestEffort, NotBestEffort, PriorityClass, CrossNamespacePodAffinity, VolumeAttributesClass]
                    scopeSelector:
                      description: Only objects that match every expression are counted.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [scopeName, operator]
                            x-kubernetes-validations:
                              - rule: (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)
                                message: In and NotIn need values, and Exists and DoesNotExist take none
                            properties:
                              scopeName:
                                type: string
                                enum: [Terminating, NotTerminating, BestEffort, NotBestEffort, PriorityClass, CrossNamespacePodAffinity, VolumeAttributesClass]
                              operator:
                                type: string
                                enum: [In, NotIn, Exists, DoesNotExist]
                              values:
                                type: array
                                items: {type: string}
            status:
              description: Written by Gavel. Stored objects use no more than total.used plus what the reservations hold.
              type: object
              properties:
                observedGeneration:
                  description: The generation of the spec that was counted.
                  type: integer
                  format: int64
                epoch:
                  description: Rises with each stored count.
                  type: integer
                  format: int64
                total:
                  description: The limits, and the usage in all selected namespaces.
                  type: object
                  properties:
                    hard: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                    used: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                namespaces:
                  description: The same for each selected namespace, sorted by name, unless packedNamespaces is set.
                  type: array
                  nullable: true
                  items:
                    type: object
                    required: [namespace, status]
                    properties:
                      namespace: {type: string}
                      status:
                        type: object
                        properties:
                          hard: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                          used: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                packedNamespaces:
                  description: >-
                    Takes the place of namespaces in a quota that selects more than 100, unless the annotation
                    gavel.dev/list-namespaces is "true". It is a JSON map from each namespace to what it uses, gzipped, in base64.
                  type: string
                reservations:
                  description: >-
                    Usage held for admitted writes that are not yet counted. The key is
                    RESOURCE[.GROUP]/NAMESPACE/NAME for creates, followed by /RESOURCEVERSION for updates.
                    Each value has amount, the most that any write under the key adds, and nonce, which changes with
                    each admitted write. It may have counted, what an existing object of the name uses; uid, that of
                    the object being created, or uids if there are several;
                    and provisional, if the room may soon be free. A key that starts with
                    allowances.gavel.dev/ is what one replica has reserved ahead.
                  type: object
                  x-kubernetes-map-type: atomic
                  # Only Gavel writes these, many times a second, and checking each took a third of a write.
                  x-kubernetes-preserve-unknown-fields: true
                conditions:
                  description: Counted, Enforced and Exceeded.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
---
# Source: gavel/crds/exceptions.yaml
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
---
# Source: gavel/crds/namespacedexceptions.yaml
# Written by make generate, from deploy/internal/crdgen.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacedexceptions.gavel.dev
spec:
  group: gavel.dev
  scope: Namespaced
  names:
    kind: NamespacedException
    listKind: NamespacedExceptionList
    plural: namespacedexceptions
    singular: namespacedexception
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
            Excuses findings in its own namespace, of that namespace's rules and of the Rules that say allowNamespacedExceptions.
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
                  description: When it ends, such as 2027-03-01T00:00:00Z. Required, and within the platform's limit, which is 90 days by default.
                  type: string
                owner:
                  description: Who answers for it. Required.
                  type: string
                reason:
                  description: Why it is needed. Required.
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
---
# Source: gavel/crds/namespacedrules.yaml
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
---
# Source: gavel/crds/rules.yaml
# Written by make generate, from deploy/internal/crdgen.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rules.gavel.dev
spec:
  group: gavel.dev
  scope: Cluster
  names:
    kind: Rule
    listKind: RuleList
    plural: rules
    singular: rule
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
            Validates or mutates writes, in the whole cluster.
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
                allowNamespacedExceptions:
                  description: Lets a NamespacedException excuse this rule's findings in its own namespace.
                  type: boolean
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
---
# Source: gavel/crds/valueclaims.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valueclaims.gavel.dev
spec:
  group: gavel.dev
  scope: Cluster
  names:
    kind: ValueClaim
    listKind: ValueClaimList
    plural: valueclaims
    singular: valueclaim
    categories: [gavel]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Rule, type: string, jsonPath: .spec.rule}
        - {name: Value, type: string, jsonPath: .spec.value}
        - {name: Kind, type: string, jsonPath: .spec.holder.kind}
        - {name: Namespace, type: string, jsonPath: .spec.holder.namespace}
        - {name: Holder, type: string, jsonPath: .spec.holder.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Keeps a value for its one holder. Gavel creates and deletes it. The name is the first 20 bytes, in hex,
            of the SHA-256 of the rule, the domain and the value, each preceded by its length in bytes and a colon.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [rule, value, holder, nonce]
              properties:
                rule: {type: string}
                domain:
                  description: Separates sets of values within the rule.
                  type: string
                value:
                  description: The value, cut short if it is long.
                  type: string
                holder:
                  type: object
                  required: [version, resource, kind, name]
                  properties:
                    group: {type: string}
                    version: {type: string}
                    resource: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    sharedInNamespace:
                      description: Any object of the resource in the namespace may have the value too.
                      type: boolean
                pending:
                  description: Admitted writes that may give the holder the value, and were not yet seen to end.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      uid:
                        description: The object written. Without it, the entry stands for writes that can only expire.
                        type: string
                      resourceVersion:
                        description: The version that an update replaces. A create has none.
                        type: string
                nonce:
                  description: Changes with each admitted write, which restarts the wait for expiry.
                  type: string
---
# Source: gavel/templates/availability.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gavel
  namespace: "gavel-system"
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gavel
      app.kubernetes.io/instance: "gavel"
      app.kubernetes.io/component: webhook
---
# Source: gavel/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gavel
  namespace: "gavel-system"
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
---
# Source: gavel/templates/policies.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: gavel-policies
  namespace: "gavel-system"
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
data:
  default.yaml: |
    apiVersion: gavel.dev/v1
    kind: Rule
    metadata:
      name: baseline-pods
    spec:
      module: pod-security
      mode: warn
      settings: {level: baseline}
---
# Source: gavel/templates/policies.yaml
# The adapters keep here the last policies that loaded, for a server that starts while the newest do not.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gavel-last-good
  namespace: "gavel-system"
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
---
# Source: gavel/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gavel
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
rules:
  # The adapter deletes them when its namespace is deleted.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [gavel]
    verbs: [get, update, delete]
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
---
# Source: gavel/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gavel
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gavel}
subjects:
  - {kind: ServiceAccount, name: gavel, namespace: "gavel-system"}
---
# Source: gavel/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gavel
  namespace: "gavel-system"
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gavel-policies], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gavel-last-good], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [gavel-tls], verbs: [get, update]}
---
# Source: gavel/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gavel
  namespace: "gavel-system"
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gavel}
subjects:
  - {kind: ServiceAccount, name: gavel, namespace: "gavel-system"}
---
# Source: gavel/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: gavel
  namespace: "gavel-system"
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
spec:
  selector:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
    app.kubernetes.io/component: webhook
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# Source: gavel/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gavel
  namespace: "gavel-system"
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: gavel
      app.kubernetes.io/instance: "gavel"
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/instance: gavel
        app.kubernetes.io/name: gavel
    spec:
      serviceAccountName: gavel
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gavel
              app.kubernetes.io/instance: "gavel"
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gavel
              app.kubernetes.io/instance: "gavel"
              app.kubernetes.io/component: webhook
      containers:
        -
          name: server
          image: "ghcr.io/gavel-policy/gavel:v0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          env: []
          startupProbe:
            httpGet: {path: /healthz, port: server-admin}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: server-admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: server-admin}
            timeoutSeconds: 5
            failureThreshold: 6
          args:
            - serve
            - --admin-listen=:8082
            - --log-level=info
            - --fallback-policies=/etc/gavel/last-good
            - --kubernetes-version=1.34
            - "--controllers=kube-controller-manager"
            # The adapter puts them there, sooner than the kubelet would.
            - --policies=/run/gavel/policies
            - --wait-for-policies
            - --listen=unix:///run/gavel/grpc.sock
            # Outlasts the adapter's drain and its open calls.
            - --drain=15s
          ports:
            - {name: server-admin, containerPort: 8082}
          volumeMounts:
            - {name: socket, mountPath: /run/gavel}
            - {name: last-good, mountPath: /etc/gavel/last-good, readOnly: true}
        -
          name: adapter
          image: "ghcr.io/gavel-policy/gavel:v0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          startupProbe:
            httpGet: {path: /healthz, port: adapter-admin}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: adapter-admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: adapter-admin}
            timeoutSeconds: 5
            failureThreshold: 6
          args:
            - adapter
            - --admin-listen=:8081
            - --log-level=info
            - --server=unix:///run/gavel/grpc.sock
            - --listen=:8443
            - --name=gavel
            - --policies-configmap=gavel-policies
            - --policies-dir=/run/gavel/policies
            - --last-good-configmap=gavel-last-good
            - --register-service=gavel-system/gavel
            - --register-port=443
            - --register-timeout=10s
            - --exclude-namespaces=kube-system
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: adapter-admin, containerPort: 8081}
          volumeMounts:
            - {name: socket, mountPath: /run/gavel}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: socket
          emptyDir: {}
        -
          name: last-good
          configMap: {name: gavel-last-good, optional: true}
        # Mounted by hand so that the server, which runs users' expressions, has no credentials.
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
---
# Source: gavel/templates/webhook.yaml
# The adapter fills this in. It is part of the release so that uninstalling removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gavel
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
---
# Source: gavel/templates/webhook.yaml
# The adapter fills this in. It is part of the release so that uninstalling removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: gavel
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
---
# Source: gavel/templates/flowcontrol.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: gavel
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
spec:
  priorityLevelConfiguration: {name: gavel}
  # Ahead of Kubernetes' schemas for service accounts, at 900 and 9000.
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: gavel, namespace: "gavel-system"}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], clusterScope: true, namespaces: ["*"]}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
---
# Source: gavel/templates/flowcontrol.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: gavel
  labels:
    app.kubernetes.io/name: gavel
    app.kubernetes.io/instance: "gavel"
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 30
    # Lent seats would go to the very writes that wait for the adapter.
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 250}
