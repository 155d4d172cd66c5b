apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: baseline}
spec:
  module: pod-security
  settings: {level: baseline}
  helpURL: https://wiki.example.com/pod-security
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: images}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations:
  - expression: object.spec.containers.all(c, c.image.startsWith('registry.example.com/'))
    messageExpression: "'pod ' + object.metadata.name + ' must use registry.example.com'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: images}
spec:
  policyName: images
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: images, operator: NotIn, values: [any]}]
---
apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: vendor-agent}
spec:
  rules: [images]
  match:
    objectSelector: {matchLabels: {app: vendor-agent}}
  expires: "2030-01-01T00:00:00Z"
  owner: team-observability
  reason: Waiting for a mirrored image
