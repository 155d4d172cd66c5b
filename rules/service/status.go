package service

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

func ingressPath() *field.Path { return field.NewPath("status", "loadBalancer", "ingress") }

func checkIngressAddresses(ingress []corev1.LoadBalancerIngress) (errs field.ErrorList) {
	for i, entry := range ingress {
		if entry.IP != "" {
			errs = append(errs, checkIP(ingressPath().Index(i).Child("ip"), entry.IP)...)
		}
		switch name, path := entry.Hostname, ingressPath().Index(i).Child("hostname"); {
		case name == "":
		case netutils.ParseIPSloppy(name) != nil:
			errs = append(errs, field.Invalid(path, name, "must be a DNS name; an address goes in ip"))
		default:
			errs = append(errs, native.Invalid(path, name, validation.IsDNS1123Subdomain(name))...)
		}
	}
	return errs
}

func checkIngressModes(ingress []corev1.LoadBalancerIngress) (errs field.ErrorList) {
	for i, entry := range ingress {
		switch path := ingressPath().Index(i).Child("ipMode"); {
		case entry.IP != "" && entry.IPMode == nil:
			errs = append(errs, field.Required(path, "must be set when ip is"))
		case entry.IP == "" && entry.IPMode != nil:
			errs = append(errs, field.Forbidden(path, "may be set only when ip is"))
		default:
			errs = append(errs, choice.CheckIfSet(path, entry.IPMode, corev1.LoadBalancerIPModeVIP, corev1.LoadBalancerIPModeProxy)...)
		}
	}
	return errs
}
