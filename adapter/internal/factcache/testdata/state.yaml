apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: a}, annotations: {owner: ann}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: bank, labels: {team: b}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: shop}, data: {replicas: "5", cpu: "2"}}
- apiVersion: example.com/v1
  kind: Route
  metadata: {name: web, namespace: shop, labels: {tier: front, public: "true"}}
  spec: {port: 80, big: 9007199254740993, rules: [{host: a.example.com, path: /}, {host: b.example.com}]}
- apiVersion: example.com/v1
  kind: Route
  metadata: {name: api, namespace: shop, labels: {tier: back}}
  spec: {port: 8080, tls: true, rules: [{host: c.example.com}]}
- apiVersion: example.com/v2
  kind: Route
  metadata: {name: web, namespace: bank, labels: {tier: front}}
  spec: {port: 80, rules: [{host: a.example.com}]}
- {apiVersion: example.com/v1, kind: Route, metadata: {name: unplaced}}
- {apiVersion: example.com/v1, kind: Budget, metadata: {name: team-a}, spec: {labels: {matchLabels: {team: a}}}}
- {apiVersion: example.com/v1, kind: Budget, metadata: {name: everyone}, spec: {labels: {}}}
- {apiVersion: example.com/v1, kind: Budget, metadata: {name: of-ann}, spec: {annotations: {owner: ann}}}
- {apiVersion: example.com/v1, kind: Budget, metadata: {name: both}, spec: {labels: {matchLabels: {team: b}}, annotations: {owner: ann}}}
- {apiVersion: example.com/v1, kind: Budget, metadata: {name: neither}, spec: {annotations: {}}}
- {apiVersion: example.com/v1, kind: Budget, metadata: {name: invalid}, spec: {labels: {matchExpressions: [{key: team, operator: Like}]}}}
- apiVersion: example.com/v1
  kind: Budget
  metadata: {name: by-name}
  spec: {labels: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [bank, absent]}]}}
