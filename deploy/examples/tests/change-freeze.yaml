apiVersion: gavel.dev/v1
kind: Test
metadata:
  name: change-freeze
spec:
  policies: [../policies/change-freeze.yaml]
  state: [../state]
  now: "2027-11-26T12:00:00Z"
  cases:
    - name: during the freeze
      object: ../manifests/allowed.yaml
      expect:
        verdict: deny
        findings: [{rule: change-freeze, message: frozen}]
    - name: the instant that it ends
      now: "2027-11-30T00:00:00Z"
      object: ../manifests/allowed.yaml
      expect: {verdict: allow}
    - name: whoever is on call
      user: {username: responder, groups: [on-call]}
      object: ../manifests/allowed.yaml
      expect: {verdict: allow}
    - name: outside production
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: sandbox}}
      expect: {verdict: allow}
