apiVersion: gavel.dev/v1
kind: Test
metadata: {name: default-resources}
spec:
  policies: [default-resources.yaml]
  cases:
    - name: a container with none gets them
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
            containers:
              - name: app
                image: app:1
                resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
    - name: a large request gets no lower limit
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "app:1", resources: {requests: {memory: 2Gi}}}]
      expect: {changed: false}
    - name: the pod's own resources stand for its containers
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          resources: {limits: {memory: 64Mi}}
          containers: [{name: app, image: "app:1"}]
      expect: {changed: false}
