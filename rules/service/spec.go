package service

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

const (
	onlyForLoadBalancers = "may be set only when type is LoadBalancer"
	onlyForHealthChecks  = onlyForLoadBalancers + " and externalTrafficPolicy is Local"
	maxAffinitySeconds   = 86400
)

// checkSpec runs the checks that every profile has.
func checkSpec(spec *corev1.ServiceSpec) field.ErrorList {
	return slices.Concat(
		checkType(spec),
		checkExternalName(spec),
		checkPorts(spec),
		metavalidation.ValidateLabels(spec.Selector, specPath("selector")),
		checkAffinity(spec),
		checkExternalIPs(spec.ExternalIPs),
	)
}

func checkType(spec *corev1.ServiceSpec) field.ErrorList {
	errs := choice.Check(specPath("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName)
	if isHeadless(spec) && usesNodePorts(spec) {
		errs = append(errs, field.Invalid(specPath("clusterIPs").Index(0), corev1.ClusterIPNone, "a "+string(spec.Type)+" Service cannot be headless"))
	}
	if spec.AllocateLoadBalancerNodePorts != nil && !isLoadBalancer(spec) {
		errs = append(errs, field.Forbidden(specPath("allocateLoadBalancerNodePorts"), onlyForLoadBalancers))
	}
	return errs
}

func checkExternalName(spec *corev1.ServiceSpec) (errs field.ErrorList) {
	if !isExternalName(spec) {
		return nil
	}
	forbid := func(name string, set bool) {
		if set {
			errs = append(errs, field.Forbidden(specPath(name), "may not be set when type is ExternalName"))
		}
	}
	forbid("clusterIPs", len(spec.ClusterIPs) > 0)
	forbid("ipFamilies", len(spec.IPFamilies) > 0)
	forbid("ipFamilyPolicy", spec.IPFamilyPolicy != nil)

	name := strings.TrimSuffix(spec.ExternalName, ".")
	if name == "" {
		return append(errs, field.Required(specPath("externalName"), "must be set when type is ExternalName"))
	}
	return append(errs, native.Invalid(specPath("externalName"), name, validation.IsDNS1123Subdomain(name))...)
}

func checkAffinity(spec *corev1.ServiceSpec) field.ErrorList {
	if spec.SessionAffinity != corev1.ServiceAffinityClientIP {
		return choice.Check(specPath("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityNone, corev1.ServiceAffinityClientIP)
	}
	timeout := *spec.SessionAffinityConfig.ClientIP.TimeoutSeconds // It has a default.
	return native.Invalid(specPath("sessionAffinityConfig", "clientIP", "timeoutSeconds"), timeout, validation.IsInRange(int(timeout), 1, maxAffinitySeconds))
}

func checkTopologyAnnotations(service *corev1.Service) field.ErrorList {
	mode, hasMode := service.Annotations[corev1.AnnotationTopologyMode]
	hints, hasHints := service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	if hasMode && hasHints && mode != hints {
		return field.ErrorList{field.Invalid(annotationPath(corev1.AnnotationTopologyMode), mode, "must equal "+corev1.DeprecatedAnnotationTopologyAwareHints+" when both are present")}
	}
	return nil
}

func checkLoadBalancerClass(spec *corev1.ServiceSpec) field.ErrorList {
	switch class, path := spec.LoadBalancerClass, specPath("loadBalancerClass"); {
	case class == nil:
		return nil
	case !isLoadBalancer(spec):
		return field.ErrorList{field.Forbidden(path, onlyForLoadBalancers)}
	default:
		return native.Invalid(path, *class, content.IsLabelKey(*class))
	}
}

func checkTrafficPolicies(spec *corev1.ServiceSpec) field.ErrorList {
	errs := slices.Concat(
		choice.CheckIfSet(specPath("internalTrafficPolicy"), spec.InternalTrafficPolicy,
			corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal),
		choice.CheckIfSet(specPath("trafficDistribution"), spec.TrafficDistribution, "PreferClose", "PreferSameZone", "PreferSameNode"),
	)
	if policy, path := spec.ExternalTrafficPolicy, specPath("externalTrafficPolicy"); isExternal(spec) {
		errs = append(errs, choice.Check(path, policy, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)...)
	} else if policy != "" {
		errs = append(errs, field.Invalid(path, string(policy), "may be set only for NodePort, LoadBalancer, or ClusterIP with externalIPs"))
	}
	switch port, path := spec.HealthCheckNodePort, specPath("healthCheckNodePort"); {
	case port == 0:
	case isHealthChecked(spec):
		errs = append(errs, checkPortNumber(path, port)...)
	default:
		errs = append(errs, field.Invalid(path, port, onlyForHealthChecks))
	}
	return errs
}
