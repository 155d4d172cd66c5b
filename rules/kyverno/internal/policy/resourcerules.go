package policy

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

// allRules yields the rules that match, and then those that exclude.
func (s *spec) allRules(yield func(*field.Path, registrationv1.RuleWithOperations) bool) {
	for i, rule := range s.MatchConstraints.ResourceRules {
		if !yield(MatchPath.Child("resourceRules").Index(i), rule.RuleWithOperations) {
			return
		}
	}
	for i, rule := range s.MatchConstraints.ExcludeResourceRules {
		if !yield(MatchPath.Child("excludeResourceRules").Index(i), rule.RuleWithOperations) {
			return
		}
	}
}

// checkRule refuses the values that no request has, and that an API server would not take in a webhook's rule.
func checkRule(rule registrationv1.RuleWithOperations, path *field.Path) field.ErrorList {
	errs := choice.CheckIfSet(path.Child("scope"), rule.Scope, registrationv1.AllScopes, registrationv1.ClusterScope, registrationv1.NamespacedScope)
	for i, operation := range rule.Operations {
		errs = append(errs, choice.Check(path.Child("operations").Index(i), operation,
			registrationv1.OperationAll, registrationv1.Connect, registrationv1.Create, registrationv1.Delete, registrationv1.Update)...)
	}
	if at := slices.Index(rule.APIVersions, ""); at >= 0 {
		errs = append(errs, field.Required(path.Child("apiVersions").Index(at), "name a version, such as v1"))
	}
	return errs
}

// idleRules warns of each list that a rule lacks. Kyverno loads such a policy.
func (s *spec) idleRules() (warnings field.ErrorList) {
	for path, rule := range s.allRules {
		need := func(name string, length int) {
			if length == 0 {
				warnings = append(warnings, strictjson.Mistake(path.Child(name), `the rule matches nothing without this list; write ["*"] for all`))
			}
		}
		need("apiGroups", len(rule.APIGroups))
		need("apiVersions", len(rule.APIVersions))
		need("resources", len(rule.Resources))
		need("operations", len(rule.Operations))
	}
	return warnings
}
