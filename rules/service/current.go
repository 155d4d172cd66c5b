package service

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// current is the profile of Kubernetes 1.34.
type current struct{ cluster clusterFamilies }

func (c current) review(w *write, metadataErrs field.ErrorList) (errs field.ErrorList) {
	spec := &w.service.Spec
	var old *corev1.ServiceSpec
	if w.old != nil {
		old = &w.old.Spec
		completeStored(old)
		carryOver(spec, old)
	}
	pairClusterIPs(spec, old)
	if errs := c.cluster.settleFamilies(spec, old); errs != nil {
		return errs
	}
	if old != nil {
		wipeAllocations(spec, old)
		wipePolicies(spec, old)
		errs = slices.Concat(checkAddressChanges(spec, old), checkLoadBalancerChanges(spec, old))
	}
	errs = slices.Concat(errs, metadataErrs,
		checkSpec(spec),
		checkNodePorts(spec, old),
		checkSourceRanges(w.service, (*field.Path).Index),
		checkTopologyAnnotations(w.service),
		checkLoadBalancerClass(spec),
		checkTrafficPolicies(spec),
	)
	if isExternalName(spec) {
		spec.InternalTrafficPolicy = nil
	}
	return errs
}

func (current) checkStatus(service *corev1.Service) field.ErrorList {
	ingress := service.Status.LoadBalancer.Ingress
	if len(ingress) > 0 && !isLoadBalancer(&service.Spec) {
		return field.ErrorList{field.Forbidden(ingressPath(), onlyForLoadBalancers)}
	}
	return slices.Concat(checkIngressAddresses(ingress), checkIngressModes(ingress))
}

// completeStored gives an old object that came from a manifest what the API server would have stored.
func completeStored(old *corev1.ServiceSpec) {
	pairClusterIPs(old, nil)
	if !isExternalName(old) {
		inferPolicy(old, nil)
		inferFamilies(old)
	}
}
