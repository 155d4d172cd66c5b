apiVersion: cli.kyverno.io/v1alpha1
kind: Context
spec:
  resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: teams, namespace: platform}
      data: {red: ""}
