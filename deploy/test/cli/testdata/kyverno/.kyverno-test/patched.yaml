apiVersion: v1
kind: Pod
metadata: {name: web, labels: {team: red, owner: platform}}
spec:
  containers: [{name: app, image: app}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vault, namespace: bank}
spec:
  template:
    metadata: {labels: {owner: platform}, annotations: {}}
    spec:
      containers: [{name: app, image: app}]
