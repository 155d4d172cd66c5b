apiVersion: gavel.dev/v1
kind: Test
metadata:
  name: default-labels
spec:
  policies: [../policies/default-labels.yaml]
  state: [../state]
  cases:
    - name: the namespace's team is filled in
      object: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: shop}}
      expect:
        object: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: shop, labels: {team: checkout}}}
    - name: a team of its own is kept
      object: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: shop, labels: {team: platform}}}
      expect: {verdict: allow, changed: false}
