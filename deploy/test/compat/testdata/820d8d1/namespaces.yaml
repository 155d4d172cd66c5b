apiVersion: v1
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-26T07:25:19Z"
    labels:
      kubernetes.io/metadata.name: shop
      team: a
    name: shop
    resourceVersion: "205"
    uid: 9d382dd0-aea7-4b8e-a15f-a33c7ac25ea5
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-26T07:25:19Z"
    labels:
      kubernetes.io/metadata.name: web
      team: a
    name: web
    resourceVersion: "206"
    uid: b1c230e0-6553-4a35-9ce5-1b65d4a6b787
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
kind: List
metadata:
  resourceVersion: ""
