apiVersion: gavel.dev/v1
kind: Test
metadata:
  name: required-limits
spec:
  policies: [../policies/required-limits.yaml]
  cases:
    - name: a limit is set
      object: ../manifests/allowed.yaml
      expect: {verdict: allow}
    - name: no resources at all
      object: ../manifests/denied.yaml
      expect:
        verdict: deny
        findings:
          - {rule: required-limits, code: Required, field: "spec.containers[0].resources.limits.memory"}
