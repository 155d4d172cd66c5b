package match

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
)

var everything = []registrationv1.NamedRuleWithOperations{{RuleWithOperations: registrationv1.RuleWithOperations{
	Operations: []registrationv1.OperationType{resourcerule.Wildcard},
	Rule:       registrationv1.Rule{APIGroups: []string{resourcerule.Wildcard}, APIVersions: []string{resourcerule.Wildcard}, Resources: []string{"*/*"}},
}}}

// Intersect returns rules that cover every request that both matchers' rules cover. The versions
// are those of scope, which decides the form of the objects, unless both are exact.
func Intersect(scope, narrowing *Matcher) []registrationv1.RuleWithOperations {
	var common []registrationv1.RuleWithOperations
	for _, a := range scope.rulesOrEverything() {
		for _, b := range narrowing.rulesOrEverything() {
			rule := registrationv1.RuleWithOperations{
				Operations: intersectLists(a.Operations, b.Operations, resourcerule.Intersect),
				Rule: registrationv1.Rule{
					APIGroups:   intersectLists(a.APIGroups, b.APIGroups, resourcerule.Intersect),
					APIVersions: a.APIVersions,
					Resources:   intersectLists(a.Resources, b.Resources, intersectResources),
				},
			}
			if narrowing.Exact && scope.Exact {
				rule.APIVersions = intersectLists(a.APIVersions, b.APIVersions, resourcerule.Intersect)
			}
			both, overlap := resourcerule.Intersect(ptr.Deref(a.Scope, resourcerule.Wildcard), ptr.Deref(b.Scope, resourcerule.Wildcard))
			rule.Scope = &both
			if overlap && min(len(rule.Operations), len(rule.APIGroups), len(rule.APIVersions), len(rule.Resources)) > 0 {
				common = append(common, rule)
			}
		}
	}
	return common
}

func (m *Matcher) rulesOrEverything() []registrationv1.NamedRuleWithOperations {
	if len(m.Rules) == 0 {
		return everything
	}
	return m.Rules
}

func intersectLists[T ~string](as, bs []T, intersect func(a, b T) (T, bool)) []T {
	var common []T
	for _, a := range as {
		for _, b := range bs {
			if both, overlap := intersect(a, b); overlap && !slices.Contains(common, both) {
				common = append(common, both)
			}
		}
	}
	return common
}

func intersectResources(a, b string) (string, bool) {
	resourceA, subresourceA := resourcerule.Split(a)
	resourceB, subresourceB := resourcerule.Split(b)
	resource, resourcesOverlap := resourcerule.Intersect(resourceA, resourceB)
	subresource, subresourcesOverlap := resourcerule.Intersect(subresourceA, subresourceB)
	return resourcerule.Join(resource, subresource), resourcesOverlap && subresourcesOverlap
}
