# This runs before the agent is added, so it reaches the agent only in the second pass.
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: always-pull}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {namespaces: [mirrored]}
  location: "spec.containers[name: *].imagePullPolicy"
  parameters: {assign: {value: Always}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: with-agent}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {namespaces: [mirrored]}
  location: "spec.containers[name: agent]"
  parameters:
    pathTests: [{subPath: "spec.containers[name: agent]", condition: MustNotExist}]
    assign: {value: {name: agent, image: "agent:2"}}
---
apiVersion: mutations.gatekeeper.sh/v1alpha1
kind: AssignImage
metadata: {name: mirror}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {namespaceSelector: {matchLabels: {mirror: "true"}}}
  location: "spec.containers[name: *].image"
  parameters: {assignDomain: mirror.example.com}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: home}
spec:
  match: {namespaces: [mirrored], kinds: [{apiGroups: [""], kinds: [Pod]}]}
  location: metadata.labels.home
  parameters: {assign: {fromMetadata: {field: namespace}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata: {name: quiet}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {namespaces: [mirrored]}
  location: "spec.containers[name: agent].args"
  parameters: {values: {fromList: [--quiet]}}
---
apiVersion: expansion.gatekeeper.sh/v1beta1
kind: ExpansionTemplate
metadata: {name: workloads}
spec:
  applyTo: [{groups: [apps], versions: [v1], kinds: [Deployment]}]
  templateSource: spec.template
  generatedGVK: {group: "", version: v1, kind: Pod}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: mirrored}
spec:
  crd: {spec: {names: {kind: Mirrored}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package mirrored
        violation[{"msg": sprintf("%s is not mirrored", [image])}] {
          image := input.review.object.spec.containers[_].image
          not startswith(image, "mirror.example.com/")
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Mirrored
metadata: {name: pods}
spec:
  match: {namespaces: ["*mirrored"], kinds: [{apiGroups: [""], kinds: [Pod]}]}
