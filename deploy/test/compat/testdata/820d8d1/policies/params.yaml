apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: replicalimits.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: ReplicaLimit, plural: replicalimits}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, properties: {maxReplicas: {type: integer}}}
---
apiVersion: example.com/v1
kind: ReplicaLimit
metadata: {name: standard}
maxReplicas: 5
