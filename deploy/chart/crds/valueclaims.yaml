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
