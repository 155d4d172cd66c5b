package service

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/choice"
)

const (
	profileCurrent = "current"
	profileV120    = "v1.20"
)

type options struct {
	Mutate       bool     `json:"mutate"`
	RelaxedNames bool     `json:"relaxedNames"`
	Profile      string   `json:"profile"`
	Gates        gates    `json:"gates"`
	ServiceCIDRs []string `json:"serviceCIDRs"`
}

func (o options) checker(path *field.Path) (checker, field.ErrorList) {
	families, errs := parseServiceCIDRs(o.ServiceCIDRs, path.Child("serviceCIDRs"))
	errs = append(errs, choice.Check(path.Child("profile"), o.Profile, profileCurrent, profileV120)...)
	check := checker{profile: current{families}, checkName: validation.NameIsDNS1035Label}
	if o.RelaxedNames {
		check.checkName = validation.NameIsDNSLabel
	}
	if o.Profile == profileV120 {
		check.profile = v120{o.Gates}
		if o.ServiceCIDRs != nil {
			errs = append(errs, field.Forbidden(path.Child("serviceCIDRs"), "applies only to the profile "+profileCurrent))
		}
	} else if o.Gates != (gates{}) {
		errs = append(errs, field.Forbidden(path.Child("gates"), "applies only to the profile "+profileV120))
	}
	return check, errs
}

func parseServiceCIDRs(cidrs []string, path *field.Path) (families clusterFamilies, errs field.ErrorList) {
	for i, cidr := range cidrs {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil || prefix.Addr().Is4In6() {
			errs = append(errs, field.Invalid(path.Index(i), cidr, "must be a CIDR, such as 10.96.0.0/12 or fd00:10:96::/112"))
			continue
		}
		family := corev1.IPv6Protocol
		if prefix.Addr().Is4() {
			family = corev1.IPv4Protocol
		}
		if len(families) > 0 && !families.lacks(family) {
			errs = append(errs, field.Invalid(path.Index(i), cidr, "a cluster has at most one range of each IP family"))
		}
		families = append(families, family)
	}
	return families, errs
}
