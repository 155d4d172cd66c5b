# Fills in what the security contexts leave open. An image that needs a capability must then add it.
# The API server would refuse these fields on Windows, and beside privileged or CAP_SYS_ADMIN.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: harden}
spec:
  module: cel
  order: 20 # After the rules that add containers.
  settings:
    appliesTo: podSpec
    mutations:
      - forEach: allContainers
        patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            podSpec.?os.name == optional.of('windows') || item.?securityContext.?privileged.orValue(false) ||
            'CAP_SYS_ADMIN' in item.?securityContext.?capabilities.?add.orValue([]) ? Object{} :
            Object{securityContext: Object.securityContext{
              allowPrivilegeEscalation: item.?securityContext.?allowPrivilegeEscalation.orValue(false),
              capabilities: {'drop': item.?securityContext.?capabilities.?drop.orValue(['ALL'])}}}
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            podSpec.?os.name == optional.of('windows') || podSpec.?securityContext.?seccompProfile.hasValue() ? Object{} :
            Object{spec: Object.spec{securityContext: {'seccompProfile': {'type': 'RuntimeDefault'}}}}
