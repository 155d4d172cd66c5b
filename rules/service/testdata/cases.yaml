# Model-labelled. Objects are merge patches of base.
anchors:
- &service {apiVersion: v1, kind: Service, metadata: {name: web, namespace: team-a}, spec: {ports: [{port: 80}]}}
- &dualSpec {clusterIP: 10.96.0.9, clusterIPs: [10.96.0.9, "fd00::9"], ipFamilies: [IPv4, IPv6], ipFamilyPolicy: RequireDualStack}
- &dual {<<: *service, spec: {<<: *dualSpec, ports: [{port: 80}]}}
- &v120 {profile: v1.20}
- &gatesOff {profile: v1.20, gates: {IPv6DualStack: false, MixedProtocolLBService: false}}
cases:
- {name: generated-name, base: *service, object: {metadata: {name: null, generateName: web-}}}
- {name: relaxed-name, options: {relaxedNames: true}, base: *service, object: {metadata: {name: 1st}}}
- {name: mutation-off, options: {mutate: false}, base: *service, object: {spec: {clusterIP: 10.96.0.9}}, after: {clusterIPs: null}}
- {name: patch-has-no-defaults-and-spares-unknown-fields, base: *service, object: {spec: {clusterIP: 10.96.0.9, future: a}}, after: {clusterIPs: [10.96.0.9], future: a, type: null, ipFamilies: null, ipFamilyPolicy: null, ports: [{port: 80}]}}
- {name: wrong-type, base: *service, object: {spec: {ports: [{port: "80"}]}}, errors: [Error], says: ["spec.ports[0].port"]}
- {name: old-manifest-of-a-headless-service, base: {<<: *service, spec: {clusterIP: None}}, oldObject: {}, object: {}}
- {name: old-manifest-with-another-address, base: *service, oldObject: {spec: {clusterIP: 10.96.0.8}}, object: {spec: {clusterIP: 10.96.0.9}}, errors: ["spec.clusterIPs[0] Invalid"], says: [may not change once set]}
- {name: uid-changed, base: *service, oldObject: {metadata: {uid: a}}, object: {metadata: {uid: b}}, errors: [metadata.uid Invalid]}
- {name: stored-name-is-not-checked-again, base: {<<: *service, metadata: {name: 1st, namespace: team-a}}, oldObject: {}, object: {}}
- {name: node-port-shared-by-two-ports, base: *service, object: {spec: {type: NodePort, ports: [{name: a, port: 80, nodePort: 30080}, {name: b, port: 81, protocol: UDP, nodePort: 30080}]}}, errors: ["spec.ports[1].nodePort Invalid"]}
- {name: unallocated-node-port-is-released, base: {<<: *service, spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}}, oldObject: {spec: {ports: [{port: 80, nodePort: 30080}]}}, object: {}, after: {ports: [{port: 80}]}}
- {name: preferred-stacks-outlive-a-family, options: {serviceCIDRs: [10.96.0.0/16]}, base: *dual, oldObject: &prefers {spec: {ipFamilyPolicy: PreferDualStack}}, object: *prefers}
- {name: v1.20/address-cleared, options: *v120, base: *dual, oldObject: {}, object: {spec: {clusterIP: null, clusterIPs: null, ipFamilies: null}}, errors: ["spec.clusterIPs[0] Invalid", "spec.ipFamilies[0] Invalid"]}
- {name: v1.20/address-released-without-policy, options: *v120, base: *dual, oldObject: {}, object: {spec: {clusterIPs: [10.96.0.9]}}, errors: ["spec.clusterIPs[0] Invalid"]}
- {name: v1.20/family-released-without-policy, options: *v120, base: *dual, oldObject: {}, object: {spec: {ipFamilies: [IPv4], ipFamilyPolicy: PreferDualStack}}, errors: ["spec.clusterIPs[0] Invalid"]}
- {name: v1.20/required-family-comes-back, options: *v120, base: *dual, oldObject: {}, object: {spec: {ipFamilies: [IPv4]}}}
- {name: v1.20/single-stack-with-two-families, options: *v120, base: *service, object: {spec: {ipFamilyPolicy: SingleStack, ipFamilies: [IPv4, IPv6]}}, errors: [spec.ipFamilyPolicy Invalid]}
- {name: v1.20/external-fields-on-cluster-ip, options: *v120, base: *service, object: {spec: {externalTrafficPolicy: Local, healthCheckNodePort: 30080}}, errors: [spec.externalTrafficPolicy Invalid, spec.healthCheckNodePort Invalid]}
- {name: v1.20/health-check-port-left-out, options: *v120, base: {<<: *service, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}, oldObject: {spec: {healthCheckNodePort: 30080}}, object: {}, errors: [spec.healthCheckNodePort Invalid]}
- {name: v1.20/downgrade-cuts-a-changed-list, options: *v120, base: *dual, oldObject: {}, object: {spec: {ipFamilyPolicy: SingleStack, clusterIPs: [10.96.0.9, "fd00::8"]}}, after: {clusterIPs: [10.96.0.9], ipFamilies: [IPv4]}}
- {name: v1.20/address-errors-hide-nothing, options: *v120, base: *service, object: {spec: {clusterIP: bad, ports: null}}, errors: ["spec.clusterIPs[0] Invalid", spec.ports Required]}
- {name: v1.20/later-fields-not-checked, options: *v120, base: *service, object: {spec: {externalIPs: [192.0.2.1], loadBalancerClass: a b, internalTrafficPolicy: Near, trafficDistribution: Far}}}
- name: v1.20/weaker-checks
  options: *v120
  base: *service
  object: {spec: {type: LoadBalancer, externalTrafficPolicy: Near, healthCheckNodePort: -1, loadBalancerSourceRanges: [all], topologyKeys: [a, a]}}
  errors: [spec.externalTrafficPolicy Invalid, spec.healthCheckNodePort Invalid, spec.LoadBalancerSourceRanges Invalid, "spec.topologyKeys[1] Duplicate"]
- {name: v1.20/status, options: *v120, subResource: status, base: *service, oldObject: {}, object: {status: {loadBalancer: {ingress: [{ip: 192.0.2.1}, {ip: host}]}}}, errors: ["status.loadBalancer.ingress[1].ip Invalid"]}
- {name: v1.20/dual-stack-dropped, options: *gatesOff, object: *dual, after: {clusterIPs: [10.96.0.9], ipFamilies: null, ipFamilyPolicy: null}}
- {name: v1.20/dual-stack-in-use-kept, options: *gatesOff, oldObject: *dual, object: *dual, after: *dualSpec}
- {name: v1.20/mixed-protocols-in-use-kept, options: *gatesOff, base: {<<: *service, spec: {type: LoadBalancer, ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]}}, oldObject: {}, object: {}}
