apiVersion: gavel.dev/v1
kind: Test
metadata: {name: toleration}
spec:
  policies: [toleration.yaml]
  cases:
    - name: it joins the pod's own
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          tolerations: [{operator: Exists, effect: NoExecute}]
          containers: [{name: app, image: "app:1"}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            tolerations:
              - {operator: Exists, effect: NoExecute}
              - {key: example.com/spot, operator: Exists, effect: NoSchedule}
            containers: [{name: app, image: "app:1"}]
    - name: it is not added twice
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          tolerations: [{key: example.com/spot, operator: Exists}]
          containers: [{name: app, image: "app:1"}]
      expect: {changed: false}
