# In the form of kubectl get -o yaml --show-managed-fields. It is model-written, from Gatekeeper's formats.
apiVersion: v1
kind: List
metadata:
  resourceVersion: ""
items:
- apiVersion: templates.gatekeeper.sh/v1
  kind: ConstraintTemplate
  metadata:
    creationTimestamp: "2026-01-05T10:00:00Z"
    generation: 1
    managedFields:
    - apiVersion: templates.gatekeeper.sh/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec: {}
      manager: kubectl
      operation: Update
    name: needslabel
    resourceVersion: "812"
    uid: 0b7c5a52-7d0e-4a53-9d43-0d6f3f0a1c11
  spec:
    crd:
      spec:
        names:
          kind: NeedsLabel
          shortNames:
          - nl
        validation:
          legacySchema: true
          openAPIV3Schema:
            properties:
              key:
                type: string
            x-kubernetes-preserve-unknown-fields: true
    targets:
    - code:
      - engine: Rego
        source:
          rego: "package needslabel\n\nviolation[{\"msg\": msg}] {\n\tnot input.review.object.metadata.labels[input.parameters.key]\n\tmsg
            := sprintf(\"the label %v is missing\", [input.parameters.key])\n}\n"
      rego: "package needslabel\n\nviolation[{\"msg\": msg}] {\n\tnot input.review.object.metadata.labels[input.parameters.key]\n\tmsg
        := sprintf(\"the label %v is missing\", [input.parameters.key])\n}\n"
      target: admission.k8s.gatekeeper.sh
  status:
    byPod:
    - id: gatekeeper-audit-0
      observedGeneration: 1
    created: true
- apiVersion: constraints.gatekeeper.sh/v1beta1
  kind: NeedsLabel
  metadata:
    creationTimestamp: "2026-01-05T10:00:05Z"
    name: owner
    resourceVersion: "950"
  spec:
    enforcementAction: warn
    match:
      kinds:
      - apiGroups:
        - ""
        kinds:
        - Pod
      source: All
    parameters:
      key: owner
  status:
    auditTimestamp: "2026-01-05T10:01:00Z"
    totalViolations: 1
    violations:
    - enforcementAction: warn
      group: ""
      kind: Pod
      message: the label owner is missing
      name: web
      namespace: shop
      version: v1
- apiVersion: config.gatekeeper.sh/v1alpha1
  kind: Config
  metadata:
    name: config
    namespace: gatekeeper-system
  spec:
    readiness:
      statsEnabled: true
    sync: {}
    validation: {}
  status:
    byPod: []
- apiVersion: status.gatekeeper.sh/v1beta1
  kind: ConstraintPodStatus
  metadata:
    name: gatekeeper--audit--0-needslabel-owner
    namespace: gatekeeper-system
  status:
    enforced: true
