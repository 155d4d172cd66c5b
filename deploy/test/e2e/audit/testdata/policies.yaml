# Each mistake is a finding that quotes the annotation "say", so a test chooses the findings and their words.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: no-bad-label}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps, pods], operations: [CREATE]}]
  settings:
    validations:
      - expression: "!object.metadata.?labels.bad.hasValue()"
        messageExpression: "object.metadata.name + ' says ' + object.metadata.?annotations.say.orValue('nothing')"
