apiVersion: gavel.dev/v1
kind: Test
metadata:
  name: no-latest-tag
spec:
  policies: [../policies/no-latest-tag.yaml]
  cases:
    - name: only unpinned images are refused
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: tags}
        spec:
          containers:
            - {name: tagged, image: "web:1.2"}
            - {name: latest, image: "web:latest"}
            - {name: digest, image: "web:latest@sha256:2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae"}
            - {name: port, image: "registry.example.com:5000/web"}
      expect:
        verdict: deny
        findings:
          - {rule: no-latest-tag, field: "spec.containers[1].image"}
          - {rule: no-latest-tag, field: "spec.containers[3].image"}
