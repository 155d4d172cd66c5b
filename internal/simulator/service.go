package simulator

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// keepAllocations gives a Service the addresses and ports that it was allocated, where the update leaves them out.
func keepAllocations(object, stored *unstructured.Unstructured) error {
	var service, old corev1.Service
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &service); err != nil {
		return err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &old); err != nil {
		return err
	}
	keep := func(when bool, key string) {
		if when {
			copyField(object, stored, "spec", key)
		}
	}
	both := func(has func(spec *corev1.ServiceSpec) bool) bool { return has(&service.Spec) && has(&old.Spec) }
	if spec := service.Spec; both(hasClusterIP) {
		keep(spec.ClusterIP == "", "clusterIP")
		keep(len(spec.ClusterIPs) == 0 && (spec.ClusterIP == "" || spec.ClusterIP == old.Spec.ClusterIP), "clusterIPs")
		familiesLeftOut := spec.IPFamilyPolicy == nil && len(spec.IPFamilies) == 0 && len(spec.ClusterIPs) == 0
		keep(familiesLeftOut, "ipFamilyPolicy")
		keep(familiesLeftOut, "ipFamilies")
	}
	keep(both(isHealthChecked) && service.Spec.HealthCheckNodePort == 0, "healthCheckNodePort")
	if both(hasNodePorts) {
		keepNodePorts(object, service.Spec.Ports, old.Spec.Ports)
	}
	return nil
}

func keepNodePorts(object *unstructured.Unstructured, ports, oldPorts []corev1.ServicePort) {
	requested, allocated := map[int32]bool{0: true}, map[string]int32{}
	for _, port := range ports {
		requested[port.NodePort] = true
	}
	for _, port := range oldPorts {
		allocated[port.Name] = port.NodePort
	}
	untyped, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "ports")
	for i, port := range ports {
		if number := allocated[port.Name]; port.NodePort == 0 && !requested[number] {
			untyped.([]any)[i].(map[string]any)["nodePort"] = int64(number)
		}
	}
}

func hasClusterIP(spec *corev1.ServiceSpec) bool { return spec.Type != corev1.ServiceTypeExternalName }

func hasNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer
}

func isHealthChecked(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}
