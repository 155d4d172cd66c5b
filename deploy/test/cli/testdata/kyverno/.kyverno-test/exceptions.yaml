apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: both, namespace: platform}
spec:
  policyRefs: [{name: known-team, kind: ValidatingPolicy}]
  matchConditions: [{name: named, expression: "object.metadata.name in ['excused', 'reported']"}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: reported, namespace: platform, labels: {polex.kyverno.io/priority: "1"}}
spec:
  policyRefs: [{name: known-team, kind: ValidatingPolicy}]
  matchConditions: [{name: named, expression: "object.metadata.name == 'reported'"}]
  reportResult: pass
