apiVersion: gavel.dev/v1
kind: Rule
metadata:
  name: protected-by-owner
spec:
  module: cel
  match:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        operations: [DELETE]
  settings:
    lookups:
      - name: owner
        kind: {apiVersion: apps/v1, kind: StatefulSet}
        ownerOf: oldObject
        fields: [metadata.annotations]
    validations:
      - expression: lookups.owner == null || lookups.owner.metadata.?annotations[?'example.com/protected'].orValue('') != 'true'
        messageExpression: "'StatefulSet ' + lookups.owner.metadata.name + ' has example.com/protected: remove that annotation first'"
