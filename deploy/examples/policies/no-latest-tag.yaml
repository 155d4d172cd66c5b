apiVersion: gavel.dev/v1
kind: Rule
metadata:
  name: no-latest-tag
spec:
  module: cel
  settings:
    appliesTo: podSpec
    validations:
      - forEach: allContainers
        field: image
        # No tag means latest, and a colon before the last slash is a registry's port.
        expression: item.image.contains('@') || item.image.matches(':[^/]+$') && !item.image.endsWith(':latest')
        message: needs a digest, or a tag other than latest
