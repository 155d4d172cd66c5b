apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: registries}
spec:
  module: cel
  helpURL: https://wiki.example.com/images
  existingViolations: allow
  matchConditions: [{name: not-a-node, expression: "!request.userInfo.username.startsWith('system:node:')"}]
  settings:
    appliesTo: podSpec
    variables: [{name: registry, expression: "'registry.example.com/'"}]
    validations:
    - forEach: allContainers
      field: image
      code: ForeignImage
      expression: item.image.startsWith(variables.registry)
      messageExpression: "item.image + ' is not from ' + variables.registry"
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: team-label}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
    namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
  settings:
    mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{metadata: Object.metadata{labels: {'team': namespaceObject.metadata.labels['team']}}}"
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: frozen-secrets}
spec:
  module: cel
  mode: warn
  failurePolicy: Ignore
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
  settings:
    lookups:
    - {name: freeze, kind: {apiVersion: v1, kind: ConfigMap}, byName: "'freeze'", fields: [data]}
    validations:
    - expression: lookups.freeze == null
      messageExpression: "'frozen for ' + lookups.freeze.data.reason"
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: pod-security}
spec:
  module: pod-security
  settings: {level: baseline, version: v1.34}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: quotas}
spec:
  module: cluster-quota
  settings: {chargeResize: true, countResources: [deployments.apps]}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: one-owner-per-host}
spec:
  module: unique
  settings:
    kind: {apiVersion: networking.k8s.io/v1, kind: Ingress}
    path: spec.rules[*].host
    sharedWithin: None
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: services}
spec:
  module: service
  settings: {serviceCIDRs: [10.0.0.0/16]}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: statefulsets}
spec:
  module: statefulset
  mode: audit
  settings: {builtinChecks: false}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: tidb-canary}
spec: {module: tidb-partition}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: snapshots}
spec: {module: volume-snapshot}
