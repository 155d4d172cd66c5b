apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: mirror}
spec:
  module: cel
  settings:
    appliesTo: podSpec
    mutations:
      - forEach: allContainers
        patchType: ApplyConfiguration
        applyConfiguration: {expression: "item.image.startsWith('hub/') ? Object{image: 'mirror/' + item.image} : Object{}"}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: registries}
spec:
  module: cel
  settings:
    appliesTo: podSpec
    lookups: [{name: allowed, kind: {apiVersion: v1, kind: ConfigMap}, namespace: "'platform'", byName: "'registries'"}]
    validations:
      - forEach: allContainers
        field: image
        expression: item.image.startsWith(lookups.allowed.data.prefix)
        messageExpression: "'must start with ' + lookups.allowed.data.prefix + ', ask ' + lookups.allowed.data.contact"
---
# It fails on a container that has not been given its defaults.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: pinned}
spec:
  module: cel
  match: {namespaceSelector: {matchLabels: {tier: prod}}}
  settings:
    appliesTo: podSpec
    validations: [{forEach: containers, field: imagePullPolicy, expression: "item.imagePullPolicy != 'Always'", message: pin the tag}]
---
apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: vendor}
spec:
  rules: [registries]
  match: {objectSelector: {matchLabels: {vendor: "true"}}}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: owners}
spec:
  module: cel
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE, UPDATE]}]}
  settings:
    validations:
      - expression: "oldObject == null || oldObject.?data.?frozen == object.?data.?frozen"
        messageExpression: "'frozen at ' + oldObject.?data.?frozen.orValue('nothing')"
      - expression: "request.userInfo.username.endsWith(object.metadata.?labels.?owner.orValue(''))"
        message: the owner must be the writer
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: watched}
spec:
  module: cel
  mode: audit
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]}
  settings:
    validations: [{expression: "!object.?data.?watched.hasValue()", message: under investigation}]
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: contact}
spec:
  module: cel
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}], objectSelector: {matchLabels: {contact: "true"}}}
  settings:
    lookups: [{name: contact, kind: {apiVersion: v1, kind: ConfigMap}, namespace: "'platform'", byName: "'contact'"}]
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: "Object{metadata: Object.metadata{annotations: {'contact': lookups.contact.data.name}}}"}
---
# It tells what the API server has added to an object that asks for that.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: echo}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: ["", networking.k8s.io], apiVersions: [v1], resources: [pods, persistentvolumeclaims, ingresses], operations: [CREATE]}]
    objectSelector: {matchLabels: {app: echo}}
  settings:
    validations:
      - expression: "false"
        messageExpression: >-
          '(' + (object.kind != 'Pod' ? object.spec.?storageClassName.orValue(object.spec.?ingressClassName.orValue('')) :
          '%d %s %s %s %d %d'.format([object.spec.priority, object.spec.imagePullSecrets[0].name, object.spec.containers[0].resources.limits.memory,
          object.spec.containers[0].resources.requests.memory, size(object.spec.volumes), object.spec.tolerations.filter(t, has(t.tolerationSeconds)).size()])) + ')'
---
{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: quota}, spec: {module: cluster-quota}}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: hosts}
spec:
  module: unique
  match: {resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}]}
  settings: {kind: {apiVersion: networking.k8s.io/v1, kind: Ingress}, path: "spec.rules[*].host"}
