apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: checkout, environment: production}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orders-db
  namespace: shop
  annotations: {example.com/protected: "true"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
  namespace: shop
