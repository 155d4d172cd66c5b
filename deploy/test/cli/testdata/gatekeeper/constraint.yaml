apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Unclaimed
metadata:
  name: owners
spec:
  match:
    kinds:
    - apiGroups: [""]
      kinds: [Pod]
    namespaceSelector:
      matchLabels: {tier: gold}
  parameters: {}
