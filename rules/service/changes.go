package service

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const setForGood = "may not change once set"

func addressesAreFixed(spec, old *corev1.ServiceSpec) bool {
	return !isExternalName(spec) && !isExternalName(old)
}

func familiesAreFixed(spec, old *corev1.ServiceSpec) bool {
	return addressesAreFixed(spec, old) && !isHeadless(spec) && !isHeadless(old)
}

// checkAddressChanges lets the second address and family come and go, but none change.
func checkAddressChanges(spec, old *corev1.ServiceSpec) (errs field.ErrorList) {
	for i := range min(len(spec.ClusterIPs), len(old.ClusterIPs)) {
		if addressesAreFixed(spec, old) && spec.ClusterIPs[i] != old.ClusterIPs[i] {
			errs = append(errs, field.Invalid(specPath("clusterIPs").Index(i), spec.ClusterIPs[i], setForGood))
		}
	}
	for i := range min(len(spec.IPFamilies), len(old.IPFamilies)) {
		if familiesAreFixed(spec, old) && spec.IPFamilies[i] != old.IPFamilies[i] {
			// The API server names the first entry, whichever changed.
			return append(errs, field.Invalid(specPath("ipFamilies").Index(0), spec.IPFamilies, setForGood))
		}
	}
	return errs
}

func checkLoadBalancerChanges(spec, old *corev1.ServiceSpec) (errs field.ErrorList) {
	if isLoadBalancer(spec) && isLoadBalancer(old) && !ptr.Equal(spec.LoadBalancerClass, old.LoadBalancerClass) {
		errs = append(errs, field.Invalid(specPath("loadBalancerClass"), spec.LoadBalancerClass, setForGood))
	}
	// An old object from a manifest does not say which port it was given.
	if isHealthChecked(spec) && isHealthChecked(old) && old.HealthCheckNodePort != 0 && spec.HealthCheckNodePort != old.HealthCheckNodePort {
		errs = append(errs, field.Forbidden(specPath("healthCheckNodePort"), "field is immutable"))
	}
	return errs
}
