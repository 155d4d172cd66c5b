# Model-labelled. Objects are merge patches of base.
anchors:
- &pod {apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}, spec: {containers: [{name: web, image: "web:1"}]}}
- &privileged {<<: *pod, spec: {containers: [{name: web, image: "web:1", securityContext: {privileged: true}}]}}
- &deployment {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 1, template: {spec: {hostPID: true}}}}
- &namespace {apiVersion: v1, kind: Namespace}
- &restrictedOnly [spec allowPrivilegeEscalation, spec capabilities_restricted, spec runAsNonRoot, spec seccompProfile_restricted]
- &baseline {level: baseline}
cases:
- {name: no-labels-allow-anything, object: *privileged}
- {name: enforce-label, object: *privileged, facts: [{<<: *namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: baseline}}}], errors: [spec privileged], says: ['"baseline:latest"', 'container "web"']}
- {name: invalid-enforce-label-is-restricted, object: *pod, facts: [{<<: *namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: basline}}}], errors: *restrictedOnly, says: [basline]}
- {name: invalid-warn-label-warns-of-nothing, object: *privileged, facts: [{<<: *namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/warn: basline}}}], says: [basline]}
- name: version-label
  object: *pod
  facts: &oldRestricted [{<<: *namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/enforce-version: v1.7}}}]
  errors: [spec runAsNonRoot]
- {name: version-setting-beats-the-label, options: {version: latest}, object: *pod, facts: *oldRestricted, errors: *restrictedOnly}
- {name: level-setting-ignores-every-label, options: {level: restricted}, object: *pod, facts: *oldRestricted, errors: *restrictedOnly}
- name: warn-label
  object: *pod
  facts: [{<<: *namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/warn: restricted}}}]
  warnings: *restrictedOnly
- {name: audit-label, object: *privileged, facts: [{<<: *namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/audit: baseline}}}], says: ['would violate PodSecurity "baseline:latest": privileged']}
- {name: ephemeral-container, options: *baseline, subResource: ephemeralcontainers, base: *pod, oldObject: {}, object: {spec: {ephemeralContainers: [{name: debug, securityContext: {privileged: true}}]}}, errors: [spec privileged]}
- {name: status-not-matched, options: *baseline, subResource: status, oldObject: *pod, object: *privileged}
- {name: controller-without-a-template, options: {level: restricted}, object: {apiVersion: v1, kind: ReplicationController, metadata: {name: web, namespace: shop}, spec: {}}}
- {name: volume-of-an-unknown-type, options: {level: restricted, version: v1.0}, base: *pod, object: {spec: {securityContext: {runAsNonRoot: true}, volumes: [{name: a, futureDisk: {}}]}}, errors: [spec restrictedVolumes]}
- {name: undecodable-pod, options: *baseline, base: *pod, object: {spec: {hostPID: "yes"}}, errors: [Error]}
- {name: old-violation-loses-its-finalizer, options: *baseline, base: *privileged, oldObject: {metadata: {finalizers: [example.com/a]}}, object: {metadata: {annotations: {note: a}}}, excused: [spec privileged]}
- {name: new-image-behind-an-old-violation, options: *baseline, base: *privileged, oldObject: {}, object: {spec: {containers: [{name: web, image: "web:2", securityContext: {privileged: true}}]}}, errors: [spec privileged]}
- name: security-annotation-behind-an-old-violation
  options: *baseline
  base: *privileged
  oldObject: {}
  object: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/web: unconfined}}}
  errors: [spec appArmorProfile, spec privileged]
- {name: old-deployment-is-scaled, options: *baseline, base: *deployment, oldObject: {}, object: {spec: {replicas: 0}}, excused: [spec.template.spec hostNamespaces]}
- {name: old-deployment-gets-a-new-pod, options: *baseline, base: *deployment, oldObject: {}, object: {spec: {template: {spec: {serviceAccountName: admin}}}}, errors: [spec.template.spec hostNamespaces]}
