apiVersion: gavel.dev/v1
kind: Test
metadata:
  name: allowed-registries
spec:
  policies: [../policies/allowed-registries.yaml]
  cases:
    - name: the company registry
      object: ../manifests/allowed.yaml
      expect: {verdict: allow}
    - name: a lookalike host in a CronJob's init container
      object:
        apiVersion: batch/v1
        kind: CronJob
        metadata: {name: report}
        spec:
          schedule: "@daily"
          jobTemplate:
            spec:
              template:
                spec:
                  initContainers: [{name: setup, image: "registry.example.com.evil.test/setup:1"}]
                  containers: [{name: report, image: "registry.example.com/report:1"}]
      expect:
        verdict: deny
        findings:
          - {rule: allowed-registries, field: "spec.jobTemplate.spec.template.spec.initContainers[0].image", message: is not from}
    - name: an old pod can still be relabelled
      oldObject: ../manifests/denied.yaml
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: scratch, namespace: shop, labels: {expired: "true"}}
        spec:
          containers: [{name: shell, image: docker.io/busybox}]
      expect: {verdict: allow}
