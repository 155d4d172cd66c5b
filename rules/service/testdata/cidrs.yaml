# Objects are merge patches of base. The differential test confirms each case on an API server with these ranges.
anchors:
- &service {apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- &ipv4 {base: *service, options: {serviceCIDRs: [10.96.0.0/16]}}
- &ipv6 {base: *service, options: {serviceCIDRs: ["fd00:10:96::/112"]}}
- &ipv4First {base: *service, options: {serviceCIDRs: [10.96.0.0/16, "fd00:10:96::/112"]}}
- &ipv6First {base: *service, options: {serviceCIDRs: ["fd00:10:96::/112", 10.96.0.0/16]}}
cases:
- {<<: *ipv4, name: ipv4/no-family, object: {}}
- {<<: *ipv4, name: ipv4/prefers-both, object: {spec: {ipFamilyPolicy: PreferDualStack}}}
- {<<: *ipv4, name: ipv4/requires-both, object: {spec: {ipFamilyPolicy: RequireDualStack}}, errors: [spec.ipFamilyPolicy Invalid]}
- {<<: *ipv4, name: ipv4/other-family, object: {spec: {ipFamilies: [IPv6]}}, errors: ["spec.ipFamilies[0] Invalid"]}
- {<<: *ipv4, name: ipv4/prefers-but-names-both, object: {spec: {ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4, IPv6]}}, errors: ["spec.ipFamilies[1] Invalid"]}
- {<<: *ipv4, name: ipv4/other-address, object: {spec: {clusterIP: "fd00:10:96::9"}}, errors: ["spec.clusterIPs[0] Invalid"]}
- {<<: *ipv4, name: ipv4/other-address-and-family, object: {spec: {clusterIP: "fd00:10:96::9", ipFamilies: [IPv6]}}, errors: ["spec.ipFamilies[0] Invalid"]}
- {<<: *ipv4, name: ipv4/headless-with-selector, object: {spec: {clusterIP: None, ipFamilies: [IPv6]}}, errors: ["spec.ipFamilies[0] Invalid"]}
- {<<: *ipv4, name: ipv4/headless-without-selector, object: {spec: {clusterIP: None, selector: null, ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6]}}}
- {<<: *ipv6, name: ipv6/own-address, object: {spec: {clusterIP: "fd00:10:96::9"}}}
- {<<: *ipv6, name: ipv6/other-address, object: {spec: {clusterIP: 10.96.0.9}}, errors: ["spec.clusterIPs[0] Invalid"]}
- {<<: *ipv6, name: ipv6/requires-and-names-both, object: {spec: {ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv4, IPv6]}}, errors: [spec.ipFamilyPolicy Invalid, "spec.ipFamilies[0] Invalid"]}
- {<<: *ipv6, name: ipv6/family-hides-later-errors, object: {spec: {ipFamilies: [IPv4], ports: null}}, errors: ["spec.ipFamilies[0] Invalid"]}
- {<<: *ipv4First, name: ipv4-first/secondary-alone, object: {spec: {ipFamilies: [IPv6]}}}
- {<<: *ipv4First, name: ipv4-first/both-reversed, object: {spec: {ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4]}}}
- {<<: *ipv6First, name: ipv6-first/secondary-alone, object: {spec: {clusterIP: 10.96.0.9}}}
- {<<: *ipv6First, name: ipv6-first/both-reversed, object: {spec: {ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv4, IPv6]}}}
