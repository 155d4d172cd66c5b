apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: quota}
spec:
  module: cluster-quota
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: colours}
spec:
  module: unique
  match:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [mice], operations: [CREATE, UPDATE]}]
  settings: {kind: {apiVersion: example.com/v1, kind: Mouse}, path: spec.colour}
