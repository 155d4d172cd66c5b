package quotaapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/selectors"
	"github.com/gavel-policy/gavel/internal/kube/unsent"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// IsCharged reports whether a rule of the policy set charges writes of the resource to quotas.
func IsCharged(policies *gavelv1.DescribeResponse, resource schema.GroupResource) bool {
	readsQuotas := slices.ContainsFunc(policies.GetPrefetches(), func(prefetch *gavelv1.Prefetch) bool {
		return IsKind(prefetch.GetQuery().GetObjects().GetKind()) && resourcerule.Has(prefetch.GetResources(), resource.Resource)
	})
	return readsQuotas && slices.ContainsFunc(policies.GetInterests(), func(interest *gavelv1.Interest) bool {
		return interest.GetSideEffects() &&
			slices.ContainsFunc(interest.GetResources(), func(rule *gavelv1.ResourceRule) bool { return resourcerule.Covers(rule, resource, "") })
	})
}

// Warnings finds the limits of a quota in a file that nothing is ever charged to. Any other document has none.
func Warnings(document *manifest.Document, policies *gavelv1.DescribeResponse) (warnings []manifest.Problem) {
	var quota struct{ Spec Spec }
	// One that does not decode is reported by the rule that reads it.
	if schema.FromAPIVersionAndKind(document.APIVersion, document.Kind) != Kind || json.Unmarshal(document.JSON, &quota) != nil {
		return nil
	}
	warn := func(at *field.Path, message string) {
		problem := document.Problem(strictjson.Mistake(at, message))
		problem.Warning = true
		warnings = append(warnings, problem)
	}
	selector := quota.Spec.Selector
	if _, err := selector.Compile(); err != nil || !selectors.Satisfiable(selectors.Terms(selector.Labels)) {
		warn(field.NewPath("spec", "selector"), "selects no namespace, so nothing is charged: give labels or annotations that a namespace can have")
	}
	for _, name := range Names(quota.Spec.Quota.Hard) {
		if why := whyNeverCharged(quota.Spec.Quota, name, policies); why != "" {
			warn(field.NewPath("spec", "quota", "hard").Key(string(name)), "is never charged: "+why)
		}
	}
	return warnings
}

var commonNames = strings.Fields(`pods services services.loadbalancers services.nodeports configmaps secrets persistentvolumeclaims
	replicationcontrollers resourcequotas cpu memory requests.cpu requests.memory requests.storage requests.ephemeral-storage
	limits.cpu limits.memory limits.ephemeral-storage`)

func whyNeverCharged(quota corev1.ResourceQuotaSpec, name corev1.ResourceName, policies *gavelv1.DescribeResponse) string {
	user, known := ResourceOf(name)
	if !known {
		if hint := suggest.Hint(string(name), commonNames); hint != "" {
			return "no object uses this name" + hint
		}
		return "no object uses this name; write count/RESOURCE.GROUP for a number of objects, or requests.NAME for an extended resource"
	}
	builtIn := kinds.All()
	at := slices.IndexFunc(builtIn, func(r kinds.Resource) bool { return r.GroupResource() == user })
	// The group of a CustomResourceDefinition always has a dot.
	switch outOfScope := WhyOutOfScope(quota, name); {
	case at < 0 && !strings.Contains(user.Group, "."):
		return "there is no such resource; write its plural and its group, as in count/deployments.apps"
	case at >= 0 && !builtIn[at].Namespaced:
		return "its objects are in no namespace; take it out"
	case unsent.Why(user) != "":
		return fmt.Sprintf("%s is never sent to Gavel; use a ResourceQuota", user)
	case outOfScope != "":
		return outOfScope
	case !IsCharged(policies, user):
		return fmt.Sprintf("no rule charges %s; add a cluster-quota Rule that matches it, with countResources if it is not charged by default", user)
	default:
		return ""
	}
}
