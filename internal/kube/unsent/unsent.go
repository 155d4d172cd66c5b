// Package unsent lists the resources whose requests a cluster never sends to Gavel.
package unsent

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
)

// LeftOut is what Gavel keeps out of its webhooks: what it, the control plane and anyone's log-in need
// while it is down. A resource may be the wildcard. Callers must not change the list.
var LeftOut = []schema.GroupResource{
	{Group: "coordination.k8s.io", Resource: "leases"},
	{Group: "authentication.k8s.io", Resource: resourcerule.Wildcard},
	{Group: "authorization.k8s.io", Resource: resourcerule.Wildcard},
	{Group: "gavel.dev", Resource: resourcerule.Wildcard},
}

// Why says why no request for the resource or its subresources reaches Gavel, or gives "" if they do.
// Given the wildcard as the resource, it answers for the whole group.
func Why(resource schema.GroupResource) string {
	switch {
	// Each of the group's six kinds is in k8s.io/apiserver's IsExemptAdmissionConfigurationResource.
	case resource.Group == registrationv1.GroupName:
		return "Kubernetes calls no webhook for webhook configurations, admission policies and their bindings"
	case slices.ContainsFunc(LeftOut, func(left schema.GroupResource) bool {
		return left.Group == resource.Group && resourcerule.Matches(left.Resource, resource.Resource)
	}):
		return "Gavel's webhooks leave it out, so that the cluster works while Gavel is down"
	default:
		return ""
	}
}
