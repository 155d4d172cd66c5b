apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: berlin-has-days}
spec:
  module: cel
  match:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gavel-test-writes}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  settings:
    validations: [{expression: "now.getDayOfWeek('Europe/Berlin') >= 0", message: it is no day}]
