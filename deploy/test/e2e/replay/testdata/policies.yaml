apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: images}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  settings:
    lookups:
      - {name: registries, kind: {apiVersion: v1, kind: ConfigMap}, byName: "'registries'", fields: [data.allowed]}
    validations:
      - expression: object.spec.containers.all(c, c.image.startsWith(lookups.registries.data.allowed))
        message: the image is from another registry
---
apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: vendor}
spec:
  rules: [images]
  match: {objectSelector: {matchLabels: {app: vendor}}}
  expires: "2999-01-01T00:00:00Z"
---
apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: trial}
spec:
  rules: [images]
  match: {objectSelector: {matchLabels: {app: trial}}}
  expires: "2998-01-01T00:00:00Z"
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: stamp}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  settings:
    mutations:
      # Not idempotent: run on its own output, it would add a second item.
      - patchType: JSONPatch
        jsonPatch:
          expression: "[JSONPatch{op: 'add', path: '/metadata/annotations', value: {'stamps': object.metadata.?annotations.?stamps.orValue('') + 'x'}}]"
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: stamped}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  settings:
    validations:
      - {expression: "object.metadata.?annotations.?stamps.orValue('').size() == 1", message: needs one stamp}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: passwords}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}]
  settings:
    validations:
      - expression: object.data.password.size() >= 32
        messageExpression: "object.data.password + ' is too short'"
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: quota}
spec: {module: cluster-quota}
