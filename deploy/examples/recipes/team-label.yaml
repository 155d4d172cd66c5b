# Copies the namespace's team label to its pods. One that a pod has is kept, since a selector may depend on it.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: team-label}
spec:
  module: cel
  match:
    namespaceSelector:
      matchExpressions: [{key: team, operator: Exists}]
  settings:
    appliesTo: podSpec
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            Object{metadata: Object.metadata{labels: {'team': podMetadata.?labels.?team.orValue(namespaceObject.metadata.labels.team)}}}
