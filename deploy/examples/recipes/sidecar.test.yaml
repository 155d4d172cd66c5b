apiVersion: gavel.dev/v1
kind: Test
metadata: {name: sidecar}
spec:
  policies: [sidecar.yaml]
  cases:
    - name: it is added
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "app:1"}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            initContainers:
              - {name: log-shipper, image: "registry.example.com/shipper:2.1", restartPolicy: Always, args: [--namespace, default]}
            containers: [{name: app, image: "app:1"}]
    - name: it is not added twice
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers:
            - {name: log-shipper, image: "registry.example.com/shipper:2.1", restartPolicy: Always, args: [--namespace, default]}
          containers: [{name: app, image: "app:1"}]
      expect: {changed: false}
