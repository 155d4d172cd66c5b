apiVersion: gavel.dev/v1
kind: Test
metadata: {name: mirror}
spec:
  policies: [mirror.yaml]
  cases:
    - name: each kind of reference is mirrored
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers: [{name: a, image: nginx}]
          containers:
            - {name: b, image: "Registry.example.com:5000/shop/web:1"}
            - {name: c, image: "quay.io/app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            initContainers: [{name: a, image: "mirror.example.com/index.docker.io/library/nginx:latest"}]
            containers:
              - {name: b, image: "mirror.example.com/registry.example.com-5000/shop/web:1"}
              - {name: c, image: "mirror.example.com/quay.io/app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
    - name: a mirrored image is kept
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "mirror.example.com/quay.io/app:1"}]
      expect: {changed: false}
