apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: hosts}
spec:
  module: unique
  match: {resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}]}
  settings: {kind: {apiVersion: networking.k8s.io/v1, kind: Ingress}, path: "spec.rules[*].host"}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: no-secrets}
spec:
  module: cel
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]}
  settings:
    validations: [{expression: "false", message: no Secrets here}]
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: platform-notes}
spec:
  module: cel
  match: {resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}]}
  settings:
    lookups: [{name: notes, kind: {apiVersion: v1, kind: ServiceAccount}, namespace: "'default'", byName: "'notes'"}]
    validations:
      - {expression: lookups.notes == null, messageExpression: "'see ' + lookups.notes.metadata.annotations.text.upperAscii()"}
      - {expression: lookups.notes == null, message: ask the platform team}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: own-notes}
spec:
  module: cel
  match:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
    resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}]
  settings:
    lookups: [{name: notes, kind: {apiVersion: v1, kind: ConfigMap}, byName: "'notes'"}]
    validations: [{expression: lookups.notes == null, messageExpression: "'see ' + lookups.notes.data.text"}]
