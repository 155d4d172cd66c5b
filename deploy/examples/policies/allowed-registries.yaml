apiVersion: gavel.dev/v1
kind: Rule
metadata:
  name: allowed-registries
spec:
  module: cel
  settings:
    appliesTo: podSpec
    variables:
      # Keep the final slash, or registry.example.com.evil.test would pass.
      - name: registries
        expression: "['registry.example.com/', 'registry.k8s.io/']"
    validations:
      - forEach: allContainers
        field: image
        expression: variables.registries.exists(registry, item.image.startsWith(registry))
        messageExpression: "'\"' + item.image + '\" is not from ' + variables.registries.join(' or ')"
