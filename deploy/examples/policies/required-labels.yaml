# Kubernetes' own admission policies run unchanged.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: required-labels
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE]
  variables:
    - name: missing
      expression: "['app.kubernetes.io/name', 'team'].filter(key, !object.metadata.?labels[?key].hasValue())"
  validations:
    - expression: size(variables.missing) == 0
      messageExpression: "'missing labels: ' + variables.missing.join(', ')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: required-labels
spec:
  policyName: required-labels
  validationActions: [Deny]
