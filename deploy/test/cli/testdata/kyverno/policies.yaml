apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: known-team
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  variables:
    - name: teams
      expression: resource.Get('v1', 'configmaps', 'platform', 'teams').data
  validations:
    - expression: object.metadata.labels.team in variables.teams
      messageExpression: object.metadata.labels.team + ' is no team'
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: by-people
  annotations:
    policies.kyverno.io/scored: "false"
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {tier: gold}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: parseServiceAccount(request.userInfo.username).Name != 'robot'
---
apiVersion: policies.kyverno.io/v1
kind: NamespacedValidatingPolicy
metadata:
  name: closed
  namespace: bank
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: "false"
      message: closed
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata:
  name: owner
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{metadata: Object.metadata{labels: {'owner': 'platform'}}}"
