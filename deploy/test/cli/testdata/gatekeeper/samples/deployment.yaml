apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {team: a}}
  template:
    metadata: {labels: {team: a}}
    spec:
      containers: [{name: app, image: app}]
