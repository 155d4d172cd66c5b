apiVersion: gavel.dev/v1
kind: Test
metadata: {name: team-label}
spec:
  policies: [team-label.yaml]
  state:
    - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: checkout}}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: lab}}
  cases:
    - name: the namespace's team is copied
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: shop}
        spec:
          containers: [{name: app, image: "app:1"}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, namespace: shop, labels: {team: checkout}}
          spec:
            containers: [{name: app, image: "app:1"}]
    - name: the pod's own is kept
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: shop, labels: {team: search}}
        spec:
          containers: [{name: app, image: "app:1"}]
      expect: {changed: false}
    - name: a namespace with no team gives none
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: lab}
        spec:
          containers: [{name: app, image: "app:1"}]
      expect: {changed: false}
