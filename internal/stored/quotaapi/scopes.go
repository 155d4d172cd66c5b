package quotaapi

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/selectors"
)

var (
	scopeResources = map[corev1.ResourceQuotaScope]schema.GroupResource{
		corev1.ResourceQuotaScopeTerminating: Pods, corev1.ResourceQuotaScopeNotTerminating: Pods,
		corev1.ResourceQuotaScopeBestEffort: Pods, corev1.ResourceQuotaScopeNotBestEffort: Pods,
		corev1.ResourceQuotaScopePriorityClass: Pods, corev1.ResourceQuotaScopeCrossNamespacePodAffinity: Pods,
		corev1.ResourceQuotaScopeVolumeAttributesClass: VolumeClaims,
	}
	oppositeScopes = map[corev1.ResourceQuotaScope]corev1.ResourceQuotaScope{
		corev1.ResourceQuotaScopeTerminating: corev1.ResourceQuotaScopeNotTerminating,
		corev1.ResourceQuotaScopeBestEffort:  corev1.ResourceQuotaScopeNotBestEffort,
	}
)

// ScopeTerms returns a quota's scopes and its scope selector as one list. An object must match all of it.
func ScopeTerms(quota corev1.ResourceQuotaSpec) (terms []corev1.ScopedResourceSelectorRequirement) {
	for _, name := range quota.Scopes {
		terms = append(terms, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.ScopeSelector != nil {
		terms = append(terms, quota.ScopeSelector.MatchExpressions...)
	}
	return terms
}

// WhyOutOfScope says why no object that uses a name can be in the quota's scopes, or gives "" if one can.
func WhyOutOfScope(quota corev1.ResourceQuotaSpec, name corev1.ResourceName) string {
	user, _ := ResourceOf(name)
	terms := ScopeTerms(quota)
	var priorities []selectors.Term
	for _, term := range terms {
		scope, opposite := term.ScopeName, oppositeScopes[term.ScopeName]
		_, compute, _ := strings.Cut(string(name), ".")
		switch selected, known := scopeResources[scope]; {
		case !known:
			return fmt.Sprintf("there is no scope %q; use one of Kubernetes' quota scopes", scope)
		case selected != user:
			return fmt.Sprintf("scope %s selects only %s, and this name is used by %s; move it to a quota without that scope", scope, selected, user)
		case opposite != "" && slices.ContainsFunc(terms, func(other corev1.ScopedResourceSelectorRequirement) bool { return other.ScopeName == opposite }):
			return fmt.Sprintf("no pod is in both scope %s and scope %s; give each a quota of its own", scope, opposite)
		case scope == corev1.ResourceQuotaScopeBestEffort && (name == "cpu" || name == "memory" || compute == "cpu" || compute == "memory"):
			return fmt.Sprintf("a pod in scope %s asks for no CPU or memory; limit the number of pods instead", scope)
		case scope == corev1.ResourceQuotaScopePriorityClass:
			priorities = append(priorities, selectors.Term{Operator: metav1.LabelSelectorOperator(term.Operator), Values: term.Values})
		}
	}
	if !selectors.Satisfiable(priorities) {
		return "no class satisfies all the terms of scope PriorityClass; list the classes in one In"
	}
	return ""
}
