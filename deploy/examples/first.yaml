# A rule that is safe to try on any cluster, since it judges only the namespace gavel-demo.
apiVersion: gavel.dev/v1
kind: Rule
metadata:
  name: no-latest-tag
spec:
  module: cel
  match:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: gavel-demo}
  settings:
    appliesTo: podSpec
    validations:
      - forEach: allContainers
        field: image
        expression: "!item.image.endsWith(':latest')"
        message: needs a tag other than latest
