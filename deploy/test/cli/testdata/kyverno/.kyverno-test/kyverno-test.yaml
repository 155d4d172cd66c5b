apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: teams
policies:
  - ../policies.yaml
resources:
  - resources.yaml
exceptions:
  - exceptions.yaml
variables: values.yaml
context: context.yaml
userinfo: userinfo.yaml
results:
  - {policy: known-team, isValidatingPolicy: true, resources: [web, reported], result: pass}
  - {policy: known-team, isValidatingPolicy: true, resources: [shop/stray], result: fail}
  - {policy: known-team, isValidatingPolicy: true, resources: [excused], result: skip}
  - {policy: known-team, isValidatingPolicy: true, resources: [vault], result: error}
  - {policy: by-people, isValidatingPolicy: true, resources: [stray], result: warn}
  - {policy: by-people, isValidatingPolicy: true, resources: [web], result: skip}
  - {policy: bank/closed, isValidatingPolicy: true, resources: [vault], result: fail}
  - {policy: closed, isValidatingPolicy: true, resources: [web], result: skip}
  - {policy: owner, isMutatingPolicy: true, resources: [web, vault], result: pass, patchedResources: patched.yaml}
