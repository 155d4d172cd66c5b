package service

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// carryOver keeps what was allocated, so that applying a manifest again changes nothing.
func carryOver(spec, old *corev1.ServiceSpec) {
	if !isExternalName(spec) && !isExternalName(old) {
		spec.ClusterIP = cmp.Or(spec.ClusterIP, old.ClusterIP)
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = old.ClusterIPs
		}
	}
	if allocatesNodePorts(spec) && allocatesNodePorts(old) {
		requested, allocated := nodePorts(spec), map[string]int32{}
		for _, port := range old.Ports {
			allocated[port.Name] = port.NodePort
		}
		for i, port := range spec.Ports {
			if port.NodePort == 0 && !requested.Has(allocated[port.Name]) {
				spec.Ports[i].NodePort = allocated[port.Name]
			}
		}
	}
	if isHealthChecked(spec) && isHealthChecked(old) {
		spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
}

// pairClusterIPs makes clusterIPs follow clusterIP, for clients that know only the latter.
func pairClusterIPs(spec, old *corev1.ServiceSpec) {
	switch {
	case old == nil:
		if spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = []string{spec.ClusterIP}
		}
	case spec.ClusterIP == old.ClusterIP:
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = old.ClusterIPs
		}
	case !slices.Equal(spec.ClusterIPs, old.ClusterIPs):
		// The client changed both, and answers for their agreeing.
	case spec.ClusterIP == "":
		spec.ClusterIPs = nil
	default:
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
}

// wipeAllocations removes addresses and ports that the new type has no use for. A value that the
// request changed stays, so that it is refused and not silently lost.
func wipeAllocations(spec, old *corev1.ServiceSpec) {
	if isExternalName(spec) && !isExternalName(old) {
		if spec.ClusterIP == old.ClusterIP && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
			spec.ClusterIP, spec.ClusterIPs = "", nil
		}
		if slices.Equal(spec.IPFamilies, old.IPFamilies) {
			spec.IPFamilies = nil
		}
		if ptr.Equal(spec.IPFamilyPolicy, old.IPFamilyPolicy) {
			spec.IPFamilyPolicy = nil
		}
	}
	if usesNodePorts(old) && !usesNodePorts(spec) && nodePorts(old).IsSuperset(nodePorts(spec)) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if isHealthChecked(old) && !isHealthChecked(spec) && spec.HealthCheckNodePort == old.HealthCheckNodePort {
		spec.HealthCheckNodePort = 0
	}
	if isLoadBalancer(old) && !isLoadBalancer(spec) && ptr.Equal(spec.AllocateLoadBalancerNodePorts, old.AllocateLoadBalancerNodePorts) {
		spec.AllocateLoadBalancerNodePorts = nil
	}
}

// wipePolicies does the same for the external traffic policy and the load balancer's class.
func wipePolicies(spec, old *corev1.ServiceSpec) {
	if isExternal(old) && !isExternal(spec) && spec.ExternalTrafficPolicy == old.ExternalTrafficPolicy {
		spec.ExternalTrafficPolicy = ""
	}
	if isLoadBalancer(old) && !isLoadBalancer(spec) && ptr.Equal(spec.LoadBalancerClass, old.LoadBalancerClass) {
		spec.LoadBalancerClass = nil
	}
}
