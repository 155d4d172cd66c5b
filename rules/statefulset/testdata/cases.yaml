# Model-labelled. Objects are merge patches of base.
anchors:
- &set
  apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: team-a}
  spec:
    selector: {matchLabels: {app: db}}
    template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:1"}]}}
- &longName {name: null, generateName: forty-eight-characters-and-five-more-are-too-man}
- &noImage {spec: {template: {spec: {containers: [{name: db}]}}}}
- &v16 {base: *set, options: {profile: v1.6, extraChecks: off}}
cases:
- {name: generated-name-too-long, base: *set, object: {metadata: *longName}, warning: W1}
- {name: extra-checks-deny, options: {extraChecks: deny}, base: *set, object: {metadata: *longName}, errors: [metadata.name TooLong]}
- {name: extra-checks-off-without-quotes, options: {extraChecks: off}, base: *set, object: {metadata: *longName}}
- {name: extra-checks-skip-updates, base: *set, oldObject: {metadata: *longName}, object: {metadata: *longName}}
- {name: builtin-checks-off, options: {builtinChecks: false}, base: *set, object: {metadata: *longName, spec: {updateStrategy: {type: Recreate}}}, warning: W1}
- {name: builtin-checks-off-skips-updates, options: {builtinChecks: false}, base: *set, oldObject: {}, object: {spec: {replicas: -1}}}
- {name: invalid-old-pod-stays-editable, base: *set, oldObject: *noImage, object: *noImage}
- {name: immutable-field-is-named, base: *set, oldObject: {}, object: {spec: {serviceName: a.b}}, errors: [spec Forbidden], says: [updates to statefulset spec for fields other than, changes serviceName]}
- {<<: *v16, name: v1.6/no-selector, object: {spec: {selector: null}}, errors: [spec.selector Required, spec.template.metadata.labels Invalid], says: [does not match template]}
- {<<: *v16, name: v1.6/any-container-field-may-change, oldObject: {spec: {revisionHistoryLimit: 10}}, object: {spec: {template: {spec: {containers: [{name: other, image: "db:2", args: [a]}]}}}}}
- {<<: *v16, name: v1.6/sidecar, oldObject: {}, object: {spec: {template: {spec: {containers: [{name: db}, {name: log}]}}}}, errors: [spec.template.containers Forbidden], says: [may not add or remove containers]}
- {<<: *v16, name: v1.6/scale-not-matched, base: {apiVersion: autoscaling/v1, kind: Scale, metadata: {name: db, namespace: team-a}}, subResource: scale, oldObject: {}, object: {spec: {replicas: -1}}}
- <<: *v16
  name: v1.6/good-annotations
  object:
    spec:
      template:
        metadata:
          annotations:
            kubernetes.io/config.mirror: a
            controller.kubernetes.io/pod-deletion-cost: "+1"
            pod.beta.kubernetes.io/hostname: db
            scheduler.alpha.kubernetes.io/affinity: '{"nodeAffinity": {}}'
            security.alpha.kubernetes.io/sysctls: kernel.shm_rmid_forced=1,a-b=
            security.alpha.kubernetes.io/unsafe-sysctls: ""
- <<: *v16
  name: v1.6/bad-annotations
  object:
    spec:
      template:
        metadata:
          annotations:
            seccomp.security.alpha.kubernetes.io/pod: runtime/default
            container.apparmor.security.beta.kubernetes.io/db: unconfined
            pod.beta.kubernetes.io/subdomain: a.b
            scheduler.alpha.kubernetes.io/affinity: "[]"
            security.alpha.kubernetes.io/sysctls: a=1,b_=2
            security.alpha.kubernetes.io/unsafe-sysctls: a=2
  errors:
  - spec.template.annotations.seccomp.security.alpha.kubernetes.io/pod Invalid
  - spec.template.annotations[container.apparmor.security.beta.kubernetes.io/db] Invalid
  - spec.template.annotations[pod.beta.kubernetes.io/subdomain] Invalid
  - spec.template.annotations Invalid
  - spec.template.annotations[security.alpha.kubernetes.io/sysctls][1].name Invalid
  - spec.template.annotations[security.alpha.kubernetes.io/unsafe-sysctls] Invalid
- {<<: *v16, name: v1.6/sysctl-without-a-value, object: {spec: {template: {metadata: {annotations: {security.alpha.kubernetes.io/sysctls: a}}}}}, errors: ["spec.template.annotations[security.alpha.kubernetes.io/sysctls] Invalid"]}
