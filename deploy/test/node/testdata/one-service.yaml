apiVersion: gavel.dev/v1
kind: ClusterResourceQuota
metadata: {name: gavel-test}
spec:
  selector: {labels: {matchLabels: {kubernetes.io/metadata.name: gavel-test-writes}}}
  quota: {hard: {services: "1"}}
