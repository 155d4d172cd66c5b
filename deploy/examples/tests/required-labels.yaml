apiVersion: gavel.dev/v1
kind: Test
metadata:
  name: required-labels
spec:
  policies: [../policies/required-labels.yaml]
  cases:
    - name: the missing label is named
      object: ../manifests/allowed.yaml
      expect:
        verdict: deny
        findings: [{rule: required-labels, message: "missing labels: team"}]
    - name: both labels
      object:
        apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: agent, labels: {app.kubernetes.io/name: agent, team: platform}}
      expect: {verdict: allow}
