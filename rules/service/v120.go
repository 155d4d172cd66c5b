package service

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

const (
	kubeletPort     = 10250
	maxTopologyKeys = 16
)

// gates are the feature gates of Kubernetes 1.20. One that is not given is on.
type gates struct {
	IPv6DualStack            *bool `json:"IPv6DualStack"`
	ServiceLBNodePortControl *bool `json:"ServiceLBNodePortControl"`
	MixedProtocolLBService   *bool `json:"MixedProtocolLBService"`
	ServiceTopology          *bool `json:"ServiceTopology"`
}

func isOn(gate *bool) bool { return ptr.Deref(gate, true) }

// v120 is the profile of Kubernetes 1.20.
type v120 struct{ gates }

func (v v120) review(w *write, metadataErrs field.ErrorList) (errs field.ErrorList) {
	spec := &w.service.Spec
	var old *corev1.ServiceSpec
	if w.old != nil {
		old = &w.old.Spec
		pairClusterIPs(old, nil)
	}
	if isOn(v.IPv6DualStack) && !isExternalName(spec) {
		v.defaultFamilies(spec)
	}
	pairClusterIPs(spec, old)
	v.dropGatedFields(spec, ptr.Deref(old, corev1.ServiceSpec{}))
	if old != nil {
		wipeAllocations(spec, old)
		if isOn(v.IPv6DualStack) && old.IPFamilyPolicy != nil && !isSingleStack(old) && isSingleStack(spec) {
			spec.ClusterIPs, spec.IPFamilies = primary(spec.ClusterIPs), primary(spec.IPFamilies)
		}
		errs = slices.Concat(checkAddressChanges(spec, old), v.checkDowngrade(spec, old))
	}
	if !isExternalName(spec) {
		errs = append(errs, checkAddresses(spec)...)
	}
	errs = slices.Concat(errs, metadataErrs,
		checkSpec(spec),
		checkSourceRanges(w.service, withoutIndex),
		v.checkLoadBalancerPorts(spec, old),
		v.checkExternalTraffic(spec),
		v.reviewTopologyKeys(w),
	)
	if len(errs) == 0 {
		errs = v.checkAllocation(spec, old)
	}
	return errs
}

func (v120) defaultFamilies(spec *corev1.ServiceSpec) {
	if spec.IPFamilyPolicy == nil && (len(spec.ClusterIPs) == 2 || len(spec.IPFamilies) == 2) {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	if ptr.Deref(spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack && len(spec.IPFamilies) == 1 {
		other := corev1.IPv4Protocol
		if spec.IPFamilies[0] == other {
			other = corev1.IPv6Protocol
		}
		spec.IPFamilies = append(spec.IPFamilies, other)
	}
}

// checkAllocation has the checks that this release made while allocating, for a Service that had passed all others.
func (v120) checkAllocation(spec, old *corev1.ServiceSpec) field.ErrorList {
	errs := checkNodePorts(spec, old)
	if isSingleStack(spec) {
		errs = append(errs, checkPolicy(spec, nil)...)
	}
	before := ptr.Deref(old, corev1.ServiceSpec{})
	// Cluster beside externalIPs is a default of later releases, which the object has been given.
	policy := spec.ExternalTrafficPolicy
	laterDefault := isExternal(spec) && policy == corev1.ServiceExternalTrafficPolicyCluster
	if policy != "" && !laterDefault && !usesNodePorts(spec) && !usesNodePorts(&before) {
		errs = append(errs, field.Invalid(specPath("externalTrafficPolicy"), string(policy), "may be set only for NodePort or LoadBalancer"))
	}
	switch port, path := spec.HealthCheckNodePort, specPath("healthCheckNodePort"); {
	case isHealthChecked(spec) && before.HealthCheckNodePort != 0 && port != before.HealthCheckNodePort:
		errs = append(errs, field.Invalid(path, port, setForGood))
	case port != 0 && !isHealthChecked(spec) && !isHealthChecked(&before):
		errs = append(errs, field.Invalid(path, port, onlyForHealthChecks))
	}
	return errs
}

func (v120) checkStatus(service *corev1.Service) field.ErrorList {
	return checkIngressAddresses(service.Status.LoadBalancer.Ingress)
}

// dropGatedFields spares a feature that the old object already uses.
func (v v120) dropGatedFields(spec *corev1.ServiceSpec, old corev1.ServiceSpec) {
	if !isOn(v.IPv6DualStack) && len(old.IPFamilies) == 0 && old.IPFamilyPolicy == nil && len(old.ClusterIPs) < 2 {
		spec.IPFamilies, spec.IPFamilyPolicy, spec.ClusterIPs = nil, nil, primary(spec.ClusterIPs)
	}
	if !isOn(v.ServiceLBNodePortControl) && old.AllocateLoadBalancerNodePorts == nil {
		spec.AllocateLoadBalancerNodePorts = nil
	}
}

func (v120) checkDowngrade(spec, old *corev1.ServiceSpec) (errs field.ErrorList) {
	const needsSingleStack = "ipFamilyPolicy must be SingleStack to give up the second address or family"
	refuse := func(list, detail string) {
		errs = append(errs, field.Invalid(specPath(list).Index(0), field.OmitValueType{}, detail))
	}
	if addressesAreFixed(spec, old) && len(spec.ClusterIPs) < len(old.ClusterIPs) {
		if len(spec.ClusterIPs) == 0 {
			refuse("clusterIPs", "the primary address may not be removed")
		} else if !isSingleStack(spec) {
			refuse("clusterIPs", needsSingleStack)
		}
	}
	if familiesAreFixed(spec, old) && len(spec.IPFamilies) < len(old.IPFamilies) {
		if len(spec.ClusterIPs) == 0 {
			refuse("ipFamilies", "the primary family may not be removed")
		}
		if len(spec.IPFamilies) == 1 && !isSingleStack(spec) {
			refuse("clusterIPs", needsSingleStack)
		}
	}
	return errs
}

func (v v120) checkLoadBalancerPorts(spec, old *corev1.ServiceSpec) (errs field.ErrorList) {
	if !isLoadBalancer(spec) {
		return nil
	}
	for i, port := range spec.Ports {
		if port.Port == kubeletPort {
			errs = append(errs, field.Invalid(specPath("ports").Index(i), port.Port, "a load balancer may not expose the kubelet's port"))
		}
	}
	if !isOn(v.MixedProtocolLBService) && mixesProtocols(spec) && (old == nil || !mixesProtocols(old)) {
		errs = append(errs, field.Invalid(specPath("ports"), field.OmitValueType{}, "a load balancer's ports must all have one protocol"))
	}
	return errs
}

func mixesProtocols(spec *corev1.ServiceSpec) bool {
	return slices.ContainsFunc(spec.Ports, func(port corev1.ServicePort) bool { return port.Protocol != spec.Ports[0].Protocol })
}

func (v120) checkExternalTraffic(spec *corev1.ServiceSpec) (errs field.ErrorList) {
	switch policy := spec.ExternalTrafficPolicy; policy {
	case "", corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal:
	default:
		errs = append(errs, field.Invalid(specPath("externalTrafficPolicy"), string(policy), "must be empty, Cluster or Local"))
	}
	if port := spec.HealthCheckNodePort; port < 0 {
		errs = append(errs, field.Invalid(specPath("healthCheckNodePort"), port, "may not be negative"))
	}
	return errs
}

// withTopologyKeys has the field that later left the Go types.
type withTopologyKeys struct {
	Spec struct {
		TopologyKeys []string `json:"topologyKeys"`
	} `json:"spec"`
}

func topologyKeys(object *rules.Object) ([]string, error) {
	service, err := rules.As[withTopologyKeys](object)
	if service == nil {
		return nil, err
	}
	return service.Spec.TopologyKeys, nil
}

func (v v120) reviewTopologyKeys(w *write) (errs field.ErrorList) {
	path := specPath("topologyKeys")
	keys, err := topologyKeys(w.request.Object)
	if err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be a list of strings")}
	}
	// An old value that is no list of strings is not in use.
	if oldKeys, _ := topologyKeys(w.request.OldObject); !isOn(v.ServiceTopology) && len(oldKeys) == 0 {
		w.dropped = append(w.dropped, "topologyKeys")
		return nil
	}
	if len(keys) > maxTopologyKeys {
		errs = append(errs, field.TooMany(path, len(keys), maxTopologyKeys))
	}
	if len(keys) > 0 && w.service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		errs = append(errs, field.Forbidden(path, "may not be set when externalTrafficPolicy is Local"))
	}
	seen := sets.New[string]()
	for i, key := range keys {
		errs = append(errs, checkUnique(seen, key, path.Index(i))...)
		if key != "*" {
			errs = append(errs, native.Invalid(path.Index(i), key, content.IsLabelKey(key))...)
		} else if i < len(keys)-1 {
			errs = append(errs, field.Invalid(path.Index(i), key, "may only be the last key"))
		}
	}
	return errs
}
