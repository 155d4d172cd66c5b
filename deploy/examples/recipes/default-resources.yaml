# Gives requests and limits to a container that has neither. Adding to what it has could put a limit below its request.
# They stay in a stored template, so a manifest that later asks for more memory must set its limit too.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: default-resources}
spec:
  module: cel
  order: 20 # After the rules that add containers.
  settings:
    appliesTo: podSpec
    mutations:
      - forEach: [initContainers, containers] # An ephemeral container may have none.
        patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            has(podSpec.resources) || item.?resources.?requests.hasValue() || item.?resources.?limits.hasValue() ? Object{} :
            Object{resources: Object.resources{requests: {'cpu': '100m', 'memory': '128Mi'}, limits: {'memory': '512Mi'}}}
