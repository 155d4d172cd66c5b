{apiVersion: v1, kind: Namespace, metadata: {name: platform}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod, team: shop}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {team: lab}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: registries, namespace: platform}, data: {prefix: mirror/, contact: unseen-pager}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: contact, namespace: platform}, data: {name: unseen-name}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {frozen: unseen-value}}
---
{apiVersion: v1, kind: Secret, metadata: {name: password, namespace: shop}, stringData: {frozen: unseen-password}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: unseen-ingress, namespace: lab}, spec: {rules: [{host: h0.example.com}]}}
---
# It is older than the rules, and breaks them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: o0, namespace: shop}
spec:
  selector: {matchLabels: {app: o0}}
  template: {metadata: {labels: {app: o0}}, spec: {containers: [{name: app, image: "other/app:1"}]}}
---
apiVersion: gavel.dev/v1
kind: ClusterResourceQuota
metadata: {name: shop}
spec:
  selector: {labels: {matchLabels: {team: shop}}}
  quota: {hard: {pods: "3", requests.storage: 10Gi}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: lab}}
