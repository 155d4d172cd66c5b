apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {tier: gold}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: owners, namespace: shop}
data: {team: b}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: owners}
data: {team: c}
