kind: Suite
apiVersion: test.gatekeeper.sh/v1alpha1
metadata:
  name: claims
tests:
- name: owners
  template: template.yaml
  constraint: constraint.yaml
  cases:
  - name: taken
    object: samples/pod.yaml
    inventory: [samples/inventory.yaml]
    assertions:
    - violations: yes
    - {violations: 1, message: "^team is claimed"}
    - {violations: no, message: delete}
  - name: no Namespace is made up
    object: samples/pod.yaml
    assertions:
    - message: "^unable to match constraints: "
  - name: an object without a namespace is cluster-scoped
    object: samples/homeless.yaml
    assertions:
    - violations: 0
  - name: a review stands as it is
    object: samples/deletion.yaml
    inventory: [samples/inventory.yaml]
    assertions:
    - {violations: 1, message: ada may not delete web}
  - name: another kind
    object: samples/deployment.yaml
    inventory: [samples/inventory.yaml]
    assertions:
    - violations: "no"
  - name: unfinished
    skip: true
- name: expanded
  template: template.yaml
  constraint: constraint.yaml
  expansion: expansion.yaml
  cases:
  - name: a Deployment's Pod
    object: samples/deployment.yaml
    inventory: [samples/inventory.yaml]
    assertions:
    - {violations: 1, message: '^\[Implied by deployments\] team is claimed'}
  - name: a Pod itself
    object: samples/pod.yaml
    inventory: [samples/inventory.yaml]
    assertions:
    - violations: 1
- name: a number is no name
  template: template.yaml
  constraint: samples/invalid.yml.txt
  invalid: true
- name: later
  skip: true
