package service

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/gavel-policy/gavel/rules/internal/choice"
)

// checkIP is lenient, as the API server is for fields this old: leading zeros pass.
func checkIP(path *field.Path, ip string) field.ErrorList {
	return validation.IsValidIPForLegacyField(path, ip, false, nil)
}

// checkAddresses holds clusterIP, clusterIPs, ipFamilies and ipFamilyPolicy against each other.
func checkAddresses(spec *corev1.ServiceSpec) field.ErrorList {
	errs := choice.CheckIfSet(specPath("ipFamilyPolicy"), spec.IPFamilyPolicy,
		corev1.IPFamilyPolicySingleStack, corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack)
	seen := sets.New[corev1.IPFamily]()
	for i, family := range spec.IPFamilies {
		path := specPath("ipFamilies").Index(i)
		errs = append(errs, choice.Check(path, family, corev1.IPv4Protocol, corev1.IPv6Protocol)...)
		if seen.Has(family) {
			errs = append(errs, field.Duplicate(path, string(family)))
		}
		seen.Insert(family)
	}

	ips, path := spec.ClusterIPs, specPath("clusterIPs")
	switch {
	case len(ips) == 0 && spec.ClusterIP != "":
		errs = append(errs, field.Required(path, "must start with clusterIP"))
	case len(ips) > 0 && (spec.ClusterIP == "" || ips[0] != spec.ClusterIP):
		errs = append(errs, field.Invalid(path, ips, "clusterIP must be set, and equal to the first entry"))
	}
	if len(ips) > 2 {
		errs = append(errs, field.Invalid(path, ips, "may hold at most two addresses"))
	}
	if isHeadless(spec) {
		return errs
	}
	if malformed := checkAddressSyntax(ips, path); malformed != nil {
		return append(errs, malformed...)
	}
	return append(errs, checkAddressFamilies(ips, spec.IPFamilies, path)...)
}

func checkAddressSyntax(ips []string, path *field.Path) (errs field.ErrorList) {
	for i, ip := range ips {
		if i == 0 && ip == corev1.ClusterIPNone {
			errs = append(errs, field.Invalid(path, ips, "None must be the only entry"))
		} else {
			errs = append(errs, checkIP(path.Index(i), ip)...)
		}
	}
	return errs
}

func checkAddressFamilies(ips []string, families []corev1.IPFamily, path *field.Path) (errs field.ErrorList) {
	if len(ips) > 1 && !slices.ContainsFunc(ips, func(ip string) bool { return familyOf(ip) != familyOf(ips[0]) }) {
		errs = append(errs, field.Invalid(path, ips, "may hold only one address of each IP family"))
	}
	for i := range min(len(ips), len(families)) {
		if want := families[i]; (want == corev1.IPv4Protocol || want == corev1.IPv6Protocol) && want != familyOf(ips[i]) {
			errs = append(errs, field.Invalid(path.Index(i), ips[i], fmt.Sprintf("must be an %s address, as ipFamilies[%d] says", want, i)))
		}
	}
	return errs
}

// checkExternalIPs refuses addresses that would capture a node's own traffic.
func checkExternalIPs(ips []string) (errs field.ErrorList) {
	for i, text := range ips {
		path := specPath("externalIPs").Index(i)
		if malformed := checkIP(path, text); malformed != nil {
			errs = append(errs, malformed...)
		} else if ip := netutils.ParseIPSloppy(text); ip.IsUnspecified() || ip.IsLoopback() || ip.IsLinkLocalUnicast() || ip.IsLinkLocalMulticast() {
			errs = append(errs, field.Invalid(path, text, "may not be an unspecified, loopback or link-local address"))
		}
	}
	return errs
}

// checkSourceRanges checks the list or, if there is none, the annotation that came before it.
// entryPath says where a bad entry of the list is reported.
func checkSourceRanges(service *corev1.Service, entryPath func(*field.Path, int) *field.Path) (errs field.ErrorList) {
	// The capital is the API server's.
	path, ranges := specPath("LoadBalancerSourceRanges"), service.Spec.LoadBalancerSourceRanges
	if len(ranges) == 0 {
		annotation, present := service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]
		if !present {
			return nil
		}
		path, entryPath = annotationPath(corev1.AnnotationLoadBalancerSourceRangesKey), withoutIndex
		if strings.TrimSpace(annotation) != "" {
			ranges = strings.Split(annotation, ",")
		}
	}
	if !isLoadBalancer(&service.Spec) {
		errs = append(errs, field.Forbidden(path, onlyForLoadBalancers))
	}
	for i, cidr := range ranges {
		errs = append(errs, validation.IsValidCIDRForLegacyField(entryPath(path, i), strings.TrimSpace(cidr), false, nil)...)
	}
	return errs
}

func withoutIndex(path *field.Path, _ int) *field.Path { return path }
