package policy

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules"
)

func hasNames(rule registrationv1.NamedRuleWithOperations) bool { return len(rule.ResourceNames) > 0 }

// withoutNames is what the engine can match. It would not take resourceNames for prefixes of generateName.
func withoutNames(match registrationv1.MatchResources) registrationv1.MatchResources {
	match.ExcludeResourceRules = slices.DeleteFunc(slices.Clone(match.ExcludeResourceRules), hasNames)
	match.ResourceRules = slices.Clone(match.ResourceRules)
	for i := range match.ResourceRules {
		match.ResourceRules[i].ResourceNames = nil
	}
	return match
}

// whyOutside is the part of matching that the engine leaves.
func (p *Policy) whyOutside(request *rules.Request) string {
	covering := func(rule registrationv1.NamedRuleWithOperations) bool { return covers(rule, request) }
	switch {
	case p.namespace != "" && (request.ClusterScoped() || request.Namespace != p.namespace):
		return "the object is not in the policy's namespace"
	case slices.ContainsFunc(p.match.ResourceRules, hasNames) && !slices.ContainsFunc(p.match.ResourceRules, covering):
		return "no resourceNames match"
	case slices.ContainsFunc(p.match.ExcludeResourceRules, func(rule registrationv1.NamedRuleWithOperations) bool { return hasNames(rule) && covering(rule) }):
		return "excludeResourceRules matches"
	}
	return ""
}

// covers goes by all but the version.
func covers(rule registrationv1.NamedRuleWithOperations, request *rules.Request) bool {
	target := request.Target
	return resourcerule.Has(rule.APIGroups, target.Resource.Group) &&
		resourcerule.HasResource(rule.Resources, target.Resource.Resource, target.Subresource) &&
		resourcerule.Has(rule.Operations, registrationv1.OperationType(request.Operation)) &&
		(rule.Scope == nil || resourcerule.MatchesScope(*rule.Scope, !request.ClusterScoped())) &&
		(!hasNames(rule) || slices.ContainsFunc(rule.ResourceNames, func(name string) bool {
			return name == request.Name || request.Name == "" && strings.HasPrefix(request.Object.Text("metadata", "generateName"), name)
		}))
}

// Selects is the engine's part of matching, for a caller that has no engine and converts no versions.
func (p *Policy) Selects(request *rules.Request, namespaceLabels labels.Set) bool {
	matching := func(rule registrationv1.NamedRuleWithOperations) bool {
		return covers(rule, request) && resourcerule.Has(rule.APIVersions, request.Target.Resource.Version)
	}
	selectsObject := func(object *rules.Object) bool {
		return object != nil && selects(p.match.ObjectSelector, object.Labels())
	}
	return slices.ContainsFunc(p.match.ResourceRules, matching) && !slices.ContainsFunc(p.match.ExcludeResourceRules, matching) &&
		(request.Namespace == "" || selects(p.match.NamespaceSelector, namespaceLabels)) &&
		(selectsObject(request.Object) || selectsObject(request.OldObject))
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && compiled.Matches(set)
}
