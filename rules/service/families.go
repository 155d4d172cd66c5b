package service

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// clusterFamilies are the IP families that the cluster has Service addresses of. Empty: not known.
type clusterFamilies []corev1.IPFamily

func (c clusterFamilies) lacks(family corev1.IPFamily) bool {
	return len(c) > 0 && !slices.Contains(c, family)
}

// settleFamilies infers the policy and the families, and applies a downgrade to a single stack.
// The API server does this before it allocates, so these errors hide all others.
func (c clusterFamilies) settleFamilies(spec, old *corev1.ServiceSpec) field.ErrorList {
	if isExternalName(spec) || old != nil && keepsPreferredStacks(spec, old) {
		return nil
	}
	inferPolicy(spec, old)
	if errs := checkAddresses(spec); errs != nil {
		return errs
	}
	if old != nil && isSingleStack(spec) {
		if slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
			spec.ClusterIPs = primary(spec.ClusterIPs)
		}
		if slices.Equal(spec.IPFamilies, old.IPFamilies) {
			spec.IPFamilies = primary(spec.IPFamilies)
		}
	}
	if errs := append(checkPolicy(spec, old), c.checkImpliedFamilies(spec)...); errs != nil {
		return errs
	}
	inferFamilies(spec)
	return c.checkRequestedFamilies(spec)
}

// keepsPreferredStacks finds a PreferDualStack Service whose addressing an update leaves alone.
// It stays editable after the cluster has lost a family.
func keepsPreferredStacks(spec, old *corev1.ServiceSpec) bool {
	return ptr.Deref(spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyPreferDualStack &&
		ptr.Equal(spec.IPFamilyPolicy, old.IPFamilyPolicy) && spec.Type == old.Type && spec.ClusterIP == old.ClusterIP &&
		slices.Equal(spec.ClusterIPs, old.ClusterIPs) && slices.Equal(spec.IPFamilies, old.IPFamilies)
}

func inferPolicy(spec, old *corev1.ServiceSpec) {
	switch {
	case spec.IPFamilyPolicy != nil:
	case old != nil && old.IPFamilyPolicy != nil:
		spec.IPFamilyPolicy = old.IPFamilyPolicy
	case isHeadlessWithoutSelector(spec):
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	default:
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
	}
}

func inferFamilies(spec *corev1.ServiceSpec) {
	for i := len(spec.IPFamilies); i < len(spec.ClusterIPs) && !isHeadless(spec); i++ {
		spec.IPFamilies = append(spec.IPFamilies, familyOf(spec.ClusterIPs[i]))
	}
}

func checkPolicy(spec, old *corev1.ServiceSpec) (errs field.ErrorList) {
	check := func(list string, length, oldLength int) {
		path, policy := specPath("ipFamilyPolicy"), string(*spec.IPFamilyPolicy)
		if isSingleStack(spec) && length == 2 {
			errs = append(errs, field.Invalid(path, policy, "must be PreferDualStack or RequireDualStack when "+list+" has two entries"))
		}
		if !isSingleStack(spec) && length > 0 && length < oldLength {
			errs = append(errs, field.Invalid(path, policy, "must be SingleStack to give up the second entry of "+list))
		}
	}
	before := ptr.Deref(old, corev1.ServiceSpec{})
	check("clusterIPs", len(spec.ClusterIPs), len(before.ClusterIPs))
	check("ipFamilies", len(spec.IPFamilies), len(before.IPFamilies))
	return errs
}

// checkImpliedFamilies blames the address for a missing family that the request did not name.
func (c clusterFamilies) checkImpliedFamilies(spec *corev1.ServiceSpec) (errs field.ErrorList) {
	for i := len(spec.IPFamilies); i < len(spec.ClusterIPs) && !isHeadless(spec); i++ {
		if ip := spec.ClusterIPs[i]; c.lacks(familyOf(ip)) {
			errs = append(errs, field.Invalid(specPath("clusterIPs").Index(i), ip, fmt.Sprintf("%s is not configured on this cluster", familyOf(ip))))
		}
	}
	return errs
}

func (c clusterFamilies) checkRequestedFamilies(spec *corev1.ServiceSpec) (errs field.ErrorList) {
	if isHeadlessWithoutSelector(spec) {
		return nil
	}
	if policy := *spec.IPFamilyPolicy; policy == corev1.IPFamilyPolicyRequireDualStack && len(c) == 1 {
		errs = append(errs, field.Invalid(specPath("ipFamilyPolicy"), string(policy), "this cluster is not configured for dual-stack services"))
	}
	for i, family := range spec.IPFamilies {
		if c.lacks(family) {
			errs = append(errs, field.Invalid(specPath("ipFamilies").Index(i), string(family), "not configured on this cluster"))
		}
	}
	return errs
}
