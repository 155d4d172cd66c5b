package match

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/selectors"
)

// Compile prepares a MatchResources. Left-out parts match everything.
func Compile(resources registrationv1.MatchResources, release kinds.Release, path *field.Path) (*Matcher, field.ErrorList) {
	namespaces, errs := selectors.Compile(resources.NamespaceSelector, path.Child("namespaceSelector"))
	objects, objectErrs := selectors.Compile(resources.ObjectSelector, path.Child("objectSelector"))
	return &Matcher{
		Source:            resources,
		release:           release,
		Rules:             resources.ResourceRules,
		excluded:          resources.ExcludeResourceRules,
		Exact:             resources.MatchPolicy != nil && *resources.MatchPolicy == registrationv1.Exact,
		NamespaceSelector: namespaces,
		ObjectSelector:    objects,
	}, append(errs, objectErrs...)
}

// Fingerprint is equal for two matchers only if Resource and Object answer alike in both.
func (m *Matcher) Fingerprint() string {
	text, _ := json.Marshal([][]registrationv1.NamedRuleWithOperations{m.Rules, m.excluded}) // Strings always encode.
	return fmt.Sprintf("%s %t %v", text, m.Exact, m.ObjectSelector)
}

// Validate finds what would make hand-written resource rules silently match nothing.
func Validate(resources registrationv1.MatchResources, path *field.Path) (errs field.ErrorList) {
	policies := []registrationv1.MatchPolicyType{registrationv1.Equivalent, registrationv1.Exact}
	if policy := resources.MatchPolicy; policy != nil && !slices.Contains(policies, *policy) {
		errs = append(errs, field.NotSupported(path.Child("matchPolicy"), *policy, policies))
	}
	for i, rule := range resources.ResourceRules {
		errs = append(errs, validateRule(rule, path.Child("resourceRules").Index(i))...)
	}
	for i, rule := range resources.ExcludeResourceRules {
		errs = append(errs, validateRule(rule, path.Child("excludeResourceRules").Index(i))...)
	}
	return errs
}

func validateRule(rule registrationv1.NamedRuleWithOperations, path *field.Path) (errs field.ErrorList) {
	require := func(name string, length int) {
		if length == 0 {
			errs = append(errs, field.Required(path.Child(name), `write ["*"] for all`))
		}
	}
	require("apiGroups", len(rule.APIGroups))
	require("apiVersions", len(rule.APIVersions))
	require("resources", len(rule.Resources))
	require("operations", len(rule.Operations))

	for i, group := range rule.APIGroups {
		if strings.Contains(group, "/") || group == "v1" || group == "core" {
			errs = append(errs, field.Invalid(path.Child("apiGroups").Index(i), group, `must be a group without a version; the core group is ""`))
		}
	}
	for i, version := range rule.APIVersions {
		if version == "" || strings.Contains(version, "/") {
			errs = append(errs, field.Invalid(path.Child("apiVersions").Index(i), version, "must be a version without a group, such as v1"))
		}
	}
	for i, resource := range rule.Resources {
		if resource == "" || resource != strings.ToLower(resource) {
			errs = append(errs, field.Invalid(path.Child("resources").Index(i), resource, "must be a plural in lower case, such as pods"))
		}
	}
	operations := []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete, registrationv1.Connect, resourcerule.Wildcard}
	for i, operation := range rule.Operations {
		if !slices.Contains(operations, operation) {
			errs = append(errs, field.NotSupported(path.Child("operations").Index(i), operation, operations))
		}
	}
	scopes := []registrationv1.ScopeType{registrationv1.ClusterScope, registrationv1.NamespacedScope, resourcerule.Wildcard}
	if rule.Scope != nil && !slices.Contains(scopes, *rule.Scope) {
		errs = append(errs, field.NotSupported(path.Child("scope"), *rule.Scope, scopes))
	}
	return errs
}
