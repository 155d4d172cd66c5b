apiVersion: gavel.dev/v1
kind: Test
metadata: {name: harden}
spec:
  policies: [harden.yaml]
  cases:
    - name: what is open is filled in
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "app:1", securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - name: app
                image: app:1
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
            securityContext: {seccompProfile: {type: RuntimeDefault}}
    - name: what is set is kept
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: app:1
              securityContext: {allowPrivilegeEscalation: true, capabilities: {drop: [NET_RAW]}}
          securityContext: {seccompProfile: {type: Unconfined}}
      expect: {changed: false}
    - name: a privileged container is left to the validating rules
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "app:1", securityContext: {privileged: true}}]
          securityContext: {seccompProfile: {type: Unconfined}}
      expect: {changed: false}
    - name: a Windows pod stays valid
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          os: {name: windows}
          containers: [{name: app, image: "app:1"}]
      expect: {changed: false}
