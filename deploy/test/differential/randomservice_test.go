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
func randomService(d *dice, name string) *corev1.Service {
	service := &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: spoil(d, name, "1st", "a.b", strings.Repeat("a", 64))},
	}
	editType(d, service)
	editPorts(d, service)
	for range d.IntN(6) {
		editService(d, service)
	}
	return service
}

func editService(d *dice, service *corev1.Service) {
	pick(d, editType, editType, editType, editPorts, editPorts, editClusterIPs, editClusterIPs, editFamilies, editFamilies,
		editLoadBalancer, editLoadBalancer, editTraffic, editSelector, editServiceMetadata)(d, service)
}

func editType(d *dice, service *corev1.Service) {
	spec := &service.Spec
	spec.Type = spoil(d, pick[corev1.ServiceType](d, "", "ClusterIP", "NodePort", "LoadBalancer", "LoadBalancer", "ExternalName"), "Internal")
	if spec.Type == corev1.ServiceTypeExternalName {
		spec.ExternalName = spoil(d, pick(d, "db.example.com", "db.example.com."), "", ".", "DB_1")
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer && d.chance(0.5) {
		spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
}

// Requested node ports and addresses come from the bottom of their ranges, which the allocators keep for such requests.
func randomNodePort(d *dice) int32 { return 20001 + d.Int32N(6) }

func randomIPv4(d *dice) string { return fmt.Sprint("10.96.0.", 10+d.IntN(200)) }

func randomIPv6(d *dice) string { return fmt.Sprintf("fd00:10:96::%x", 10+d.IntN(200)) }

func editPorts(d *dice, service *corev1.Service) {
	spec := &service.Spec
	if len(spec.Ports) > 0 && d.chance(0.6) {
		port := &spec.Ports[d.IntN(len(spec.Ports))]
		port.NodePort = pick(d, 0, randomNodePort(d), spec.Ports[0].NodePort, spec.HealthCheckNodePort)
		spec.Ports = spec.Ports[pick(d, 0, 0, 0, 1):]
		return
	}
	spec.Ports = make([]corev1.ServicePort, spoil(d, 1+d.IntN(3), 0))
	for i := range spec.Ports {
		spec.Ports[i] = corev1.ServicePort{
			Name:        spoil(d, fmt.Sprint("p", i), "", "p0", "P_1"),
			Port:        spoil(d, pick(d, 80+int32(i), 80+int32(i), 80), 0, -1, 65535, 65536),
			Protocol:    spoil(d, pick[corev1.Protocol](d, "", "TCP", "UDP", "SCTP"), "tcp"),
			TargetPort:  spoil(d, pick(d, intstr.FromInt32(0), intstr.FromInt32(8080), intstr.FromString("http")), intstr.FromString("8080"), intstr.FromInt32(70000), intstr.FromString("")),
			AppProtocol: maybe(d, spoil(d, "example.com/h2", "", "h 2")),
		}
		if (spec.Type == "NodePort" || spec.Type == "LoadBalancer") && d.chance(0.4) || d.chance(d.faultRate) {
			spec.Ports[i].NodePort = spoil(d, randomNodePort(d), -1, 70000)
		}
	}
}

func editClusterIPs(d *dice, service *corev1.Service) {
	spec, v4, v6 := &service.Spec, randomIPv4(d), randomIPv6(d)
	first, swapped := spec.ClusterIPs[:min(1, len(spec.ClusterIPs))], slices.Clone(spec.ClusterIPs)
	slices.Reverse(swapped)
	ips := spoil(d, pick(d, nil, nil, first, first, swapped, append(slices.Clone(first), pick(d, v4, v6)), []string{"None"}, []string{v4}, []string{v6}, []string{v4, v6}, []string{v6, v4}),
		[]string{"bad"}, []string{""}, []string{"None", v4}, []string{v4, "None"}, []string{v4, v6, v4}, []string{v4, v4}, []string{"::ffff:" + v4})
	if d.chance(0.8) {
		spec.ClusterIP = ""
		if len(ips) > 0 {
			spec.ClusterIP = ips[0]
		}
	}
	if d.chance(0.7) {
		spec.ClusterIPs = ips
	}
	if len(ips) > 1 && d.chance(0.7) {
		spec.IPFamilyPolicy = new(pick[corev1.IPFamilyPolicy](d, "PreferDualStack", "RequireDualStack"))
	}
}

func editFamilies(d *dice, service *corev1.Service) {
	type families = []corev1.IPFamily
	spec := &service.Spec
	if d.chance(0.8) {
		spec.IPFamilyPolicy = pick(d, nil, new(corev1.IPFamilyPolicySingleStack), new(corev1.IPFamilyPolicyPreferDualStack), new(corev1.IPFamilyPolicyRequireDualStack))
		spec.IPFamilyPolicy = spoil(d, spec.IPFamilyPolicy, new(corev1.IPFamilyPolicy("Both")), new(corev1.IPFamilyPolicy("")))
	}
	if d.chance(0.5) {
		spec.IPFamilies = spoil(d,
			pick(d, nil, spec.IPFamilies[:min(1, len(spec.IPFamilies))], families{"IPv4"}, families{"IPv6"}, families{"IPv4", "IPv6"}, families{"IPv6", "IPv4"}),
			families{"IPv5"}, families{"IPv4", "IPv4"}, families{"IPv4", "IPv6", "IPv4"})
	}
}

func editLoadBalancer(d *dice, service *corev1.Service) {
	spec := &service.Spec
	if spec.Type != corev1.ServiceTypeLoadBalancer && d.chance(0.6) {
		spec.Type = corev1.ServiceTypeLoadBalancer
	}
	switch d.IntN(5) {
	case 0:
		spec.AllocateLoadBalancerNodePorts = pick(d, nil, new(true), new(false), new(false))
	case 1:
		spec.LoadBalancerClass = maybe(d, spoil(d, pick(d, "example.com/a", "b"), "", "a b"))
	case 2:
		spec.LoadBalancerSourceRanges = spoil(d, pick(d, nil, []string{" 10.0.0.0/8 ", "fd00::/8"}, []string{"010.0.0.1/8"}), []string{"10.0.0.0/8", "10.0.0.1"}, []string{""})
	case 3:
		ranges := spoil(d, pick(d, "", " ", "10.0.0.0/8, 192.168.0.0/16"), "10.0.0.0/8,", "all")
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, corev1.AnnotationLoadBalancerSourceRangesKey, ranges)
	default:
		spec.ExternalTrafficPolicy = pick[corev1.ServiceExternalTrafficPolicy](d, "Local", "Local", "Cluster")
		spec.HealthCheckNodePort = spoil(d, pick(d, 0, randomNodePort(d)), -1, 70000)
	}
}

func editTraffic(d *dice, service *corev1.Service) {
	switch spec := &service.Spec; d.IntN(5) {
	case 0:
		spec.ExternalIPs = spoil(d, pick(d, nil, []string{"192.0.2.1", "2001:db8::1"}, []string{"192.000.2.1"}),
			[]string{"0.0.0.0"}, []string{"::1"}, []string{"169.254.1.1"}, []string{"ff02::1"}, []string{"224.0.1.1"}, []string{"192.0.2.1", "host"})
	case 1:
		spec.ExternalTrafficPolicy = spoil(d, pick[corev1.ServiceExternalTrafficPolicy](d, "", "Cluster", "Local"), "Near")
	case 2:
		spec.InternalTrafficPolicy = maybe(d, spoil(d, pick[corev1.ServiceInternalTrafficPolicy](d, "Cluster", "Local"), "Near", ""))
	case 3:
		spec.TrafficDistribution = maybe(d, spoil(d, pick(d, "PreferClose", "PreferSameZone", "PreferSameNode"), "Far", ""))
	default:
		spec.SessionAffinity = spoil(d, pick[corev1.ServiceAffinity](d, "", "None", "ClientIP", "ClientIP"), "Cookie")
		timeout := maybe(d, spoil(d, pick[int32](d, 1, 86400), 0, 86401))
		spec.SessionAffinityConfig = maybe(d, corev1.SessionAffinityConfig{ClientIP: maybe(d, corev1.ClientIPConfig{TimeoutSeconds: timeout})})
	}
}

func editSelector(d *dice, service *corev1.Service) {
	service.Spec.Selector = spoil(d, pick(d, nil, map[string]string{"app": "web"}, map[string]string{"app": ""}), map[string]string{"a b": "c"})
}

func editServiceMetadata(d *dice, service *corev1.Service) {
	editMetadata(d, &service.ObjectMeta)
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, corev1.AnnotationTopologyMode, "Auto")
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, corev1.DeprecatedAnnotationTopologyAwareHints, spoil(d, "Auto", "auto", ""))
}

func editServiceStatus(d *dice, service *corev1.Service) {
	service.Status.LoadBalancer.Ingress = make([]corev1.LoadBalancerIngress, d.IntN(3))
	for i := range service.Status.LoadBalancer.Ingress {
		service.Status.LoadBalancer.Ingress[i] = corev1.LoadBalancerIngress{
			IP:       spoil(d, pick(d, "", "192.0.2.1", "2001:db8::1"), "host"),
			Hostname: spoil(d, pick(d, "", "lb.example.com"), "192.0.2.1", "LB_1", "::1"),
			IPMode:   maybe(d, spoil(d, pick[corev1.LoadBalancerIPMode](d, "VIP", "Proxy"), "Direct")),
		}
	}
}
