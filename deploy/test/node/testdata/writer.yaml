apiVersion: v1
kind: Namespace
metadata: {name: gavel-test-writes}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: writer, namespace: gavel-test-writes}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: writer, namespace: gavel-test-writes}
rules: [{apiGroups: [""], resources: [configmaps, secrets], verbs: [create, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: writer, namespace: gavel-test-writes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: writer}
subjects: [{kind: ServiceAccount, name: writer, namespace: gavel-test-writes}]
