# Each rule denies with what it read, so that a refused read cannot pass for a verdict.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: named-params}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [mice], operations: [CREATE]}]
  validations:
  - {expression: "false", messageExpression: "'named: ' + params.data.word"}
  - {expression: "false", messageExpression: "'namespace: ' + namespaceObject.metadata.labels.team"}
  - {expression: "!authorizer.group('').resource('pods').check('delete').allowed()", message: "access: granted"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: named-params}
spec:
  policyName: named-params
  validationActions: [Deny]
  paramRef: {name: limits, namespace: shop, parameterNotFoundAction: Deny}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: absent-params}
spec:
  policyName: named-params
  validationActions: [Deny]
  paramRef: {name: absent, parameterNotFoundAction: Allow}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: selected-params}
spec:
  paramKind: {apiVersion: example.com/v1, kind: Mouse}
  matchConstraints:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [mice], operations: [CREATE]}]
  validations:
  - {expression: "false", messageExpression: "'selected: ' + params.metadata.name"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: selected-params}
spec:
  policyName: selected-params
  validationActions: [Deny]
  paramRef: {selector: {matchLabels: {role: param}}, parameterNotFoundAction: Deny}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: schema}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [mice], operations: [CREATE]}]
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration: {expression: "Object{spec: Object.spec{colour: 'grey'}}"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: schema}
spec: {policyName: schema}
