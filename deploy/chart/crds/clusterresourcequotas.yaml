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
