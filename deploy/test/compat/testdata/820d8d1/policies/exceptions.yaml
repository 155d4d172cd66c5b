apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: vendor-agent}
spec:
  rules: [registries, pod-security]
  codes: [ForeignImage]
  match:
    objectSelector: {matchLabels: {app: vendor-agent}}
  matchConditions: [{name: in-shop, expression: "request.namespace == 'shop'"}]
  expires: "2099-03-01T00:00:00Z"
  owner: team-observability
  reason: Waiting for the vendor's signed image
---
apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: batch-replicas}
spec:
  rules: [replica-limit]
  match:
    objectSelector: {matchLabels: {app: batch}}
