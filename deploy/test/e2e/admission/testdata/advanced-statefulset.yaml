apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: statefulsets.apps.pingcap.com}
spec:
  group: apps.pingcap.com
  scope: Namespaced
  names: {kind: StatefulSet, plural: statefulsets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
