apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: quotas}
spec:
  module: cluster-quota
  match:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gavel-test-writes}}
