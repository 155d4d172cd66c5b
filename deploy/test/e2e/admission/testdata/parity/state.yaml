# What the policies read, and what the requests change.
{apiVersion: v1, kind: Namespace, metadata: {name: prod, labels: {tier: prod, team: shop}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: unconfigured, labels: {tier: prod}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: prod}, data: {replicas: "3"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: sealed, namespace: prod, labels: {sealed: "true"}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stored, namespace: prod}
spec:
  selector: {matchLabels: {app: stored}}
  template:
    metadata: {labels: {app: stored}}
    spec: {containers: [{name: a, image: a}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: editor, namespace: prod}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, patch, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: editor, namespace: prod}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: editor}
subjects: [{kind: User, name: editor}]
