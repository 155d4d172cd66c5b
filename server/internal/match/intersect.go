package match

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"
)

var everything = []registrationv1.NamedRuleWithOperations{{RuleWithOperations: registrationv1.RuleWithOperations{
	Operations: []registrationv1.OperationType{wildcard},
	Rule:       registrationv1.Rule{APIGroups: []string{wildcard}, APIVersions: []string{wildcard}, Resources: []string{"*/*"}},
}}}

// Intersect returns rules that cover every request that both matchers' rules cover. The versions
// are those of scope, which decides the form of the objects, unless both are exact.
func Intersect(scope, narrowing *Matcher) []registrationv1.RuleWithOperations {
	var common []registrationv1.RuleWithOperations
	for _, a := range scope.rulesOrEverything() {
		for _, b := range narrowing.rulesOrEverything() {
			rule := registrationv1.RuleWithOperations{
				Operations: intersectLists(a.Operations, b.Operations, intersectNames),
				Rule: registrationv1.Rule{
					APIGroups:   intersectLists(a.APIGroups, b.APIGroups, intersectNames),
					APIVersions: a.APIVersions,
					Resources:   intersectLists(a.Resources, b.Resources, intersectResources),
				},
			}
			if narrowing.Exact && scope.Exact {
				rule.APIVersions = intersectLists(a.APIVersions, b.APIVersions, intersectNames)
			}
			both, overlap := intersectNames(ptr.Deref(a.Scope, wildcard), ptr.Deref(b.Scope, wildcard))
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

func intersectNames[T ~string](a, b T) (T, bool) {
	if a == wildcard {
		return b, true
	}
	return a, a == b || b == wildcard
}

func intersectResources(a, b string) (string, bool) {
	resourceA, subresourceA, _ := strings.Cut(a, "/")
	resourceB, subresourceB, _ := strings.Cut(b, "/")
	resource, resourcesOverlap := intersectNames(resourceA, resourceB)
	subresource, subresourcesOverlap := intersectNames(subresourceA, subresourceB)
	return strings.TrimSuffix(resource+"/"+subresource, "/"), resourcesOverlap && subresourcesOverlap
}
