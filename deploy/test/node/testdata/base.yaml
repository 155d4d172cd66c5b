# Each rule keeps to the test's namespace, since the cluster may be someone's own.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: no-bad-label}
spec:
  module: cel
  match:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gavel-test-writes}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  settings:
    validations:
      - {expression: "!object.metadata.?labels.bad.hasValue()", message: has the bad label}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: annotate}
spec:
  module: cel
  match:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gavel-test-writes}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  settings:
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: "Object{metadata: Object.metadata{annotations: {'seen': 'true'}}}"}
