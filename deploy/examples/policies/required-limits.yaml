apiVersion: gavel.dev/v1
kind: Rule
metadata:
  name: required-limits
spec:
  module: cel
  settings:
    appliesTo: podSpec
    validations:
      # Ephemeral containers cannot have resources.
      - forEach: [initContainers, containers]
        field: resources.limits.memory
        code: Required
        expression: item.?resources.?limits.?memory.hasValue()
        message: a memory limit is required
