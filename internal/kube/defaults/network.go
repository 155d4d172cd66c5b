package defaults

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func defaultNetwork(part any) {
	switch p := part.(type) {
	case *corev1.Service:
		defaultService(p)
	case *corev1.ServicePort:
		ifZero(&p.Protocol, corev1.ProtocolTCP)
		if p.TargetPort == intstr.FromInt32(0) || p.TargetPort == intstr.FromString("") {
			p.TargetPort = intstr.FromInt32(p.Port)
		}
	case *corev1.EndpointPort:
		ifZero(&p.Protocol, corev1.ProtocolTCP)
	case *discoveryv1.EndpointPort:
		ifNil(&p.Name, "")
		ifNil(&p.Protocol, corev1.ProtocolTCP)
	case *networkingv1.NetworkPolicyPort:
		ifNil(&p.Protocol, corev1.ProtocolTCP)
	case *networkingv1.NetworkPolicySpec:
		if len(p.PolicyTypes) == 0 {
			p.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
			if len(p.Egress) > 0 {
				p.PolicyTypes = append(p.PolicyTypes, networkingv1.PolicyTypeEgress)
			}
		}
	case *networkingv1.IngressClassParametersReference:
		ifNil(&p.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
	}
}

func defaultService(service *corev1.Service) {
	spec := &service.Spec
	switch ifZero(&spec.SessionAffinity, corev1.ServiceAffinityNone); spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		ifNil(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		ifNil(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		ifNil(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	ifZero(&spec.Type, corev1.ServiceTypeClusterIP)
	balanced := spec.Type == corev1.ServiceTypeLoadBalancer
	if balanced || spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0 {
		ifZero(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if balanced || spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeClusterIP {
		ifNil(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	}
	if !balanced {
		return
	}
	ifNil(&spec.AllocateLoadBalancerNodePorts, true)
	for i := range service.Status.LoadBalancer.Ingress {
		if ingress := &service.Status.LoadBalancer.Ingress[i]; ingress.IP != "" {
			ifNil(&ingress.IPMode, corev1.LoadBalancerIPModeVIP)
		}
	}
}
