# Gives a new workload its namespace's team label, unless it has one.
apiVersion: gavel.dev/v1
kind: Rule
metadata:
  name: default-labels
spec:
  module: cel
  match:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE]
    namespaceSelector:
      matchExpressions: [{key: team, operator: Exists}]
    objectSelector:
      matchExpressions: [{key: team, operator: DoesNotExist}]
  settings:
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: "Object{metadata: Object.metadata{labels: {'team': namespaceObject.metadata.labels['team']}}}"
