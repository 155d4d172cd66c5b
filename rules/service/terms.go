package service

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"
)

func specPath(name string, more ...string) *field.Path {
	return field.NewPath("spec").Child(name, more...)
}

func annotationPath(key string) *field.Path {
	return field.NewPath("metadata", "annotations").Key(key)
}

func isExternalName(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeExternalName
}

func isLoadBalancer(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer
}

func isHeadless(spec *corev1.ServiceSpec) bool {
	return len(spec.ClusterIPs) == 1 && spec.ClusterIPs[0] == corev1.ClusterIPNone
}

// isHeadlessWithoutSelector is a Service that is only a name for endpoints written by someone else,
// which may be of any IP family.
func isHeadlessWithoutSelector(spec *corev1.ServiceSpec) bool {
	return spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0
}

func usesNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || isLoadBalancer(spec)
}

// allocatesNodePorts is false for a load balancer that gets only the node ports that it names.
func allocatesNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || isLoadBalancer(spec) && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
}

func isExternal(spec *corev1.ServiceSpec) bool {
	return usesNodePorts(spec) || spec.Type == corev1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0
}

func isHealthChecked(spec *corev1.ServiceSpec) bool {
	return isLoadBalancer(spec) && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func isSingleStack(spec *corev1.ServiceSpec) bool {
	return ptr.Deref(spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicySingleStack
}

func familyOf(ip string) corev1.IPFamily {
	if netutils.IsIPv6String(ip) {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}

// nodePorts returns the numbers that the ports name.
func nodePorts(spec *corev1.ServiceSpec) sets.Set[int32] {
	numbers := sets.New[int32]()
	for _, port := range spec.Ports {
		numbers.Insert(port.NodePort)
	}
	return numbers.Delete(0)
}

// primary cuts a list of addresses or families to its first entry.
func primary[T any](list []T) []T { return list[:min(len(list), 1):min(len(list), 1)] }
