# Adds a log shipper. As an init container that restarts, it does not keep a Job from finishing.
# Containers are merged by name, so it is never added twice.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: sidecar}
spec:
  module: cel
  settings:
    appliesTo: podSpec
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            Object{spec: Object.spec{initContainers: [Object.spec.initContainers{
              name: 'log-shipper', image: 'registry.example.com/shipper:2.1', restartPolicy: 'Always',
              args: ['--namespace', request.namespace]}]}}
