package differential

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// randomService never leaves the name empty: the API server would try every address of its range
// before refusing that, and hold up all other Services meanwhile.
func randomService(g *generator, name string) *corev1.Service {
	service := &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: maybeInvalid(g, name, "1st", "a.b", strings.Repeat("a", 64))},
	}
	editType(g, service)
	editPorts(g, service)
	for range g.IntN(6) {
		editService(g, service)
	}
	return service
}

func editService(g *generator, service *corev1.Service) {
	pick(g, editType, editType, editType, editPorts, editPorts, editClusterIPs, editClusterIPs, editFamilies, editFamilies,
		editLoadBalancer, editLoadBalancer, editTraffic, editSelector, editServiceMetadata)(g, service)
}

func editType(g *generator, service *corev1.Service) {
	spec := &service.Spec
	spec.Type = maybeInvalid(g, pick[corev1.ServiceType](g, "", "ClusterIP", "NodePort", "LoadBalancer", "LoadBalancer", "ExternalName"), "Internal")
	if spec.Type == corev1.ServiceTypeExternalName {
		spec.ExternalName = maybeInvalid(g, pick(g, "db.example.com", "db.example.com."), "", ".", "DB_1")
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer && g.chance(0.5) {
		spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
}

// Requested node ports and addresses come from the bottom of their ranges, which the allocators keep for such requests.
func randomNodePort(g *generator) int32 { return 20001 + g.Int32N(6) }

func randomIPv4(g *generator) string { return fmt.Sprint("10.96.0.", 10+g.IntN(200)) }

func randomIPv6(g *generator) string { return fmt.Sprintf("fd00:10:96::%x", 10+g.IntN(200)) }

func editPorts(g *generator, service *corev1.Service) {
	spec := &service.Spec
	if len(spec.Ports) > 0 && g.chance(0.6) {
		port := &spec.Ports[g.IntN(len(spec.Ports))]
		port.NodePort = pick(g, 0, randomNodePort(g), spec.Ports[0].NodePort, spec.HealthCheckNodePort)
		spec.Ports = spec.Ports[pick(g, 0, 0, 0, 1):]
		return
	}
	spec.Ports = make([]corev1.ServicePort, maybeInvalid(g, 1+g.IntN(3), 0))
	for i := range spec.Ports {
		spec.Ports[i] = corev1.ServicePort{
			Name:        maybeInvalid(g, fmt.Sprint("p", i), "", "p0", "P_1"),
			Port:        maybeInvalid(g, pick(g, 80+int32(i), 80+int32(i), 80), 0, -1, 65535, 65536),
			Protocol:    maybeInvalid(g, pick[corev1.Protocol](g, "", "TCP", "UDP", "SCTP"), "tcp"),
			TargetPort:  maybeInvalid(g, pick(g, intstr.FromInt32(0), intstr.FromInt32(8080), intstr.FromString("http")), intstr.FromString("8080"), intstr.FromInt32(70000), intstr.FromString("")),
			AppProtocol: maybe(g, maybeInvalid(g, "example.com/h2", "", "h 2")),
		}
		if (spec.Type == "NodePort" || spec.Type == "LoadBalancer") && g.chance(0.4) || g.chance(g.faultRate) {
			spec.Ports[i].NodePort = maybeInvalid(g, randomNodePort(g), -1, 70000)
		}
	}
}

func editClusterIPs(g *generator, service *corev1.Service) {
	spec, v4, v6 := &service.Spec, randomIPv4(g), randomIPv6(g)
	first, swapped := spec.ClusterIPs[:min(1, len(spec.ClusterIPs))], slices.Clone(spec.ClusterIPs)
	slices.Reverse(swapped)
	ips := maybeInvalid(g, pick(g, nil, nil, first, first, swapped, append(slices.Clone(first), pick(g, v4, v6)), []string{"None"}, []string{v4}, []string{v6}, []string{v4, v6}, []string{v6, v4}),
		[]string{"bad"}, []string{""}, []string{"None", v4}, []string{v4, "None"}, []string{v4, v6, v4}, []string{v4, v4}, []string{"::ffff:" + v4})
	if g.chance(0.8) {
		spec.ClusterIP = ""
		if len(ips) > 0 {
			spec.ClusterIP = ips[0]
		}
	}
	if g.chance(0.7) {
		spec.ClusterIPs = ips
	}
	if len(ips) > 1 && g.chance(0.7) {
		spec.IPFamilyPolicy = new(pick[corev1.IPFamilyPolicy](g, "PreferDualStack", "RequireDualStack"))
	}
}

func editFamilies(g *generator, service *corev1.Service) {
	type families = []corev1.IPFamily
	spec := &service.Spec
	if g.chance(0.8) {
		spec.IPFamilyPolicy = pick(g, nil, new(corev1.IPFamilyPolicySingleStack), new(corev1.IPFamilyPolicyPreferDualStack), new(corev1.IPFamilyPolicyRequireDualStack))
		spec.IPFamilyPolicy = maybeInvalid(g, spec.IPFamilyPolicy, new(corev1.IPFamilyPolicy("Both")), new(corev1.IPFamilyPolicy("")))
	}
	if g.chance(0.5) {
		spec.IPFamilies = maybeInvalid(g,
			pick(g, nil, spec.IPFamilies[:min(1, len(spec.IPFamilies))], families{"IPv4"}, families{"IPv6"}, families{"IPv4", "IPv6"}, families{"IPv6", "IPv4"}),
			families{"IPv5"}, families{"IPv4", "IPv4"}, families{"IPv4", "IPv6", "IPv4"})
	}
}

func editLoadBalancer(g *generator, service *corev1.Service) {
	spec := &service.Spec
	if spec.Type != corev1.ServiceTypeLoadBalancer && g.chance(0.6) {
		spec.Type = corev1.ServiceTypeLoadBalancer
	}
	switch g.IntN(5) {
	case 0:
		spec.AllocateLoadBalancerNodePorts = pick(g, nil, new(true), new(false), new(false))
	case 1:
		spec.LoadBalancerClass = maybe(g, maybeInvalid(g, pick(g, "example.com/a", "b"), "", "a b"))
	case 2:
		spec.LoadBalancerSourceRanges = maybeInvalid(g, pick(g, nil, []string{" 10.0.0.0/8 ", "fd00::/8"}, []string{"010.0.0.1/8"}), []string{"10.0.0.0/8", "10.0.0.1"}, []string{""})
	case 3:
		ranges := maybeInvalid(g, pick(g, "", " ", "10.0.0.0/8, 192.168.0.0/16"), "10.0.0.0/8,", "all")
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, corev1.AnnotationLoadBalancerSourceRangesKey, ranges)
	default:
		spec.ExternalTrafficPolicy = pick[corev1.ServiceExternalTrafficPolicy](g, "Local", "Local", "Cluster")
		spec.HealthCheckNodePort = maybeInvalid(g, pick(g, 0, randomNodePort(g)), -1, 70000)
	}
}

func editTraffic(g *generator, service *corev1.Service) {
	switch spec := &service.Spec; g.IntN(5) {
	case 0:
		spec.ExternalIPs = maybeInvalid(g, pick(g, nil, []string{"192.0.2.1", "2001:db8::1"}, []string{"192.000.2.1"}),
			[]string{"0.0.0.0"}, []string{"::1"}, []string{"169.254.1.1"}, []string{"ff02::1"}, []string{"224.0.1.1"}, []string{"192.0.2.1", "host"})
	case 1:
		spec.ExternalTrafficPolicy = maybeInvalid(g, pick[corev1.ServiceExternalTrafficPolicy](g, "", "Cluster", "Local"), "Near")
	case 2:
		spec.InternalTrafficPolicy = maybe(g, maybeInvalid(g, pick[corev1.ServiceInternalTrafficPolicy](g, "Cluster", "Local"), "Near", ""))
	case 3:
		spec.TrafficDistribution = maybe(g, maybeInvalid(g, pick(g, "PreferClose", "PreferSameZone", "PreferSameNode"), "Far", ""))
	default:
		spec.SessionAffinity = maybeInvalid(g, pick[corev1.ServiceAffinity](g, "", "None", "ClientIP", "ClientIP"), "Cookie")
		timeout := maybe(g, maybeInvalid(g, pick[int32](g, 1, 86400), 0, 86401))
		spec.SessionAffinityConfig = maybe(g, corev1.SessionAffinityConfig{ClientIP: maybe(g, corev1.ClientIPConfig{TimeoutSeconds: timeout})})
	}
}

func editSelector(g *generator, service *corev1.Service) {
	service.Spec.Selector = maybeInvalid(g, pick(g, nil, map[string]string{"app": "web"}, map[string]string{"app": ""}), map[string]string{"a b": "c"})
}

func editServiceMetadata(g *generator, service *corev1.Service) {
	editMetadata(g, &service.ObjectMeta)
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, corev1.AnnotationTopologyMode, "Auto")
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, corev1.DeprecatedAnnotationTopologyAwareHints, maybeInvalid(g, "Auto", "auto", ""))
}

func editServiceStatus(g *generator, service *corev1.Service) {
	service.Status.LoadBalancer.Ingress = make([]corev1.LoadBalancerIngress, g.IntN(3))
	for i := range service.Status.LoadBalancer.Ingress {
		service.Status.LoadBalancer.Ingress[i] = corev1.LoadBalancerIngress{
			IP:       maybeInvalid(g, pick(g, "", "192.0.2.1", "2001:db8::1"), "host"),
			Hostname: maybeInvalid(g, pick(g, "", "lb.example.com"), "192.0.2.1", "LB_1", "::1"),
			IPMode:   maybe(g, maybeInvalid(g, pick[corev1.LoadBalancerIPMode](g, "VIP", "Proxy"), "Direct")),
		}
	}
}
