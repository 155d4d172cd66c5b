# The scale subresource is left out, so that autoscalers and `kubectl scale` keep working.
apiVersion: gavel.dev/v1
kind: Rule
metadata:
  name: change-freeze
spec:
  module: cel
  match:
    namespaceSelector:
      matchLabels: {environment: production}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: not-the-control-plane
      expression: >-
        !request.userInfo.?username.orValue('').startsWith('system:serviceaccount:kube-system:') &&
        request.userInfo.?username.orValue('') != 'system:kube-controller-manager'
    - name: not-on-call
      expression: "!('on-call' in request.userInfo.?groups.orValue([]))"
  settings:
    validations:
      - expression: now < timestamp('2027-11-25T00:00:00Z') || now >= timestamp('2027-11-30T00:00:00Z')
        message: production is frozen from 25 to 29 November 2027 (UTC); ask whoever is on call
