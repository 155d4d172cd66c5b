apiVersion: v1
kind: Pod
metadata: {name: web, labels: {team: red}}
spec:
  containers: [{name: app, image: app}]
---
apiVersion: v1
kind: Pod
metadata: {name: stray, namespace: shop, labels: {team: blue}}
spec:
  containers: [{name: app, image: app}]
---
apiVersion: v1
kind: Pod
metadata: {name: excused, namespace: shop, labels: {team: blue}}
spec:
  containers: [{name: app, image: app}]
---
apiVersion: v1
kind: Pod
metadata: {name: reported, namespace: shop, labels: {team: blue}}
spec:
  containers: [{name: app, image: app}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vault, namespace: bank}
spec:
  template:
    spec:
      containers: [{name: app, image: app}]
