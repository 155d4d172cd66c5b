# These rules need permissions that the others do not, and one of them a webhook for another resource.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: not-locked}
spec:
  module: cel
  match:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gavel-test-writes}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  settings:
    lookups: [{name: lock, kind: {apiVersion: v1, kind: ServiceAccount}, byName: "'lock'"}]
    validations: [{expression: lookups.lock == null, message: the namespace is locked}]
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: one-owner-per-host}
spec:
  module: unique
  match:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gavel-test-writes}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
  settings:
    kind: {apiVersion: v1, kind: ConfigMap}
    path: data.host
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: no-secrets}
spec:
  module: cel
  match:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gavel-test-writes}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
  settings:
    validations: [{expression: "false", message: no Secrets here}]
