package service

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// patch repeats on the untyped object what was carried over, paired, cut or wiped since the spec
// was as sent. Defaults and inferred families are left to the API server.
func (w *write) patch(object *unstructured.Unstructured, sent *corev1.ServiceSpec) {
	spec := &w.service.Spec
	untyped, hasSpec := object.Object["spec"].(map[string]any)
	if !hasSpec {
		return
	}
	setIfChanged(untyped, "clusterIP", sent.ClusterIP, spec.ClusterIP)
	setIfChanged(untyped, "healthCheckNodePort", int64(sent.HealthCheckNodePort), int64(spec.HealthCheckNodePort))
	setIfChanged(untyped, "externalTrafficPolicy", string(sent.ExternalTrafficPolicy), string(spec.ExternalTrafficPolicy))
	if !slices.Equal(sent.ClusterIPs, spec.ClusterIPs) {
		setList(untyped, "clusterIPs", spec.ClusterIPs)
	}
	if len(spec.IPFamilies) < len(sent.IPFamilies) {
		setList(untyped, "ipFamilies", spec.IPFamilies)
	}
	deleteIfWiped(untyped, "ipFamilyPolicy", sent.IPFamilyPolicy, spec.IPFamilyPolicy)
	deleteIfWiped(untyped, "allocateLoadBalancerNodePorts", sent.AllocateLoadBalancerNodePorts, spec.AllocateLoadBalancerNodePorts)
	deleteIfWiped(untyped, "loadBalancerClass", sent.LoadBalancerClass, spec.LoadBalancerClass)
	for _, name := range w.dropped {
		delete(untyped, name)
	}
	ports, _ := untyped["ports"].([]any)
	for i, item := range ports {
		if port, isMap := item.(map[string]any); isMap {
			setIfChanged(port, "nodePort", int64(sent.Ports[i].NodePort), int64(spec.Ports[i].NodePort))
		}
	}
}

func setIfChanged[T string | int64](parent map[string]any, name string, before, after T) {
	var zero T
	switch after {
	case before:
	case zero:
		delete(parent, name)
	default:
		parent[name] = after
	}
}

func setList[T ~string](parent map[string]any, name string, values []T) {
	if len(values) == 0 {
		delete(parent, name)
		return
	}
	items := make([]any, len(values))
	for i, value := range values {
		items[i] = string(value)
	}
	parent[name] = items
}

func deleteIfWiped[T any](parent map[string]any, name string, before, after *T) {
	if before != nil && after == nil {
		delete(parent, name)
	}
}
