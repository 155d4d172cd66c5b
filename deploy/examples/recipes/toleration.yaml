# Lets every pod run on spot nodes. The list is replaced whole, so the new one includes the old.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: toleration}
spec:
  module: cel
  settings:
    appliesTo: podSpec
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            podSpec.?tolerations.orValue([]).exists(t, t.?key == optional.of('example.com/spot')) ? Object{} :
            Object{spec: Object.spec{tolerations: podSpec.?tolerations.orValue([]) +
              [{'key': 'example.com/spot', 'operator': 'Exists', 'effect': 'NoSchedule'}]}}
