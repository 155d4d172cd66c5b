apiVersion: gavel.dev/v1
kind: Rule
metadata:
  name: baseline-pods
spec:
  module: pod-security
  mode: warn
  settings: {level: baseline}
