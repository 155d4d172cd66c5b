package admissionpolicy

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var policyMatchPath, bindingMatchPath = specPath.Child("matchConstraints"), specPath.Child("matchResources")

// validateMatch refuses the MatchResources that an API server refuses for a kind of policy, and no others.
func validateMatch(match registrationv1.MatchResources, policyKind string, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		optionalOneOf(path.Child("matchPolicy"), match.MatchPolicy, registrationv1.Equivalent, registrationv1.Exact),
		validateSelector(match.NamespaceSelector, path.Child("namespaceSelector")),
		validateSelector(match.ObjectSelector, path.Child("objectSelector")),
	)
	for i, rule := range match.ResourceRules {
		rulePath := path.Child("resourceRules").Index(i)
		errs = append(errs, validateRule(rule, rulePath)...)
		if at := slices.Index(rule.Operations, registrationv1.Delete); at >= 0 && policyKind == mutatingKind {
			errs = append(errs, field.NotSupported(rulePath.Child("operations").Index(at), registrationv1.Delete, []string{"*", "CONNECT", "CREATE", "UPDATE"}))
		}
	}
	for i, rule := range match.ExcludeResourceRules {
		errs = append(errs, validateRule(rule, path.Child("excludeResourceRules").Index(i))...)
	}
	return errs
}

func validateSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)
}

func validateRule(rule registrationv1.NamedRuleWithOperations, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		validateList(rule.Operations, path.Child("operations")),
		validateList(rule.APIGroups, path.Child("apiGroups")),
		validateList(rule.APIVersions, path.Child("apiVersions")),
		validateResources(rule.Resources, path.Child("resources")),
		optionalOneOf(path.Child("scope"), rule.Scope, registrationv1.AllScopes, registrationv1.ClusterScope, registrationv1.NamespacedScope),
	)
	for i, operation := range rule.Operations {
		errs = append(errs, oneOf(path.Child("operations").Index(i), operation,
			registrationv1.OperationAll, registrationv1.Connect, registrationv1.Create, registrationv1.Delete, registrationv1.Update)...)
	}
	if at := slices.Index(rule.APIVersions, ""); at >= 0 {
		errs = append(errs, field.Required(path.Child("apiVersions").Index(at), ""))
	}
	names := sets.New[string]()
	for i, name := range rule.ResourceNames {
		namePath := path.Child("resourceNames").Index(i)
		errs = append(errs, invalid(namePath, name, content.IsPathSegmentName(name))...)
		if names.Has(name) {
			errs = append(errs, field.Duplicate(namePath, name))
		}
		names.Insert(name)
	}
	return errs
}

func validateList[T ~string](items []T, path *field.Path) field.ErrorList {
	switch {
	case len(items) == 0:
		return field.ErrorList{field.Required(path, `write ["*"] for all`)}
	case len(items) > 1 && slices.Contains(items, "*"):
		return field.ErrorList{field.Invalid(path, items, `"*" must stand alone`)}
	}
	return nil
}

// validateResources refuses entries that a wildcard covers. Like an API server, it sees only wildcards that come earlier.
func validateResources(resources []string, path *field.Path) (errs field.ErrorList) {
	if len(resources) == 0 {
		return field.ErrorList{field.Required(path, `write ["*"] for all`)}
	}
	earlier, lastPlain := sets.New[string](), "*"
	for i, entry := range resources {
		resource, subresource, hasSubresource := strings.Cut(entry, "/")
		switch {
		case entry == "":
			errs = append(errs, field.Required(path.Index(i), ""))
		case !hasSubresource:
			lastPlain = entry
		default:
			for _, wildcard := range []string{resource + "/*", "*/" + subresource} {
				if earlier.Has(wildcard) {
					errs = append(errs, field.Invalid(path.Index(i), entry, fmt.Sprintf("%q covers it already", wildcard)))
				}
			}
		}
		earlier.Insert(entry)
	}
	if earlier.Has("*/*") && len(resources) > 1 {
		errs = append(errs, field.Invalid(path, resources, `"*/*" must stand alone`))
	}
	if earlier.Has("*") && lastPlain != "*" {
		errs = append(errs, field.Invalid(path, resources, `beside "*" there may be only subresources`))
	}
	return errs
}

// matchesAll reports whether a binding's matchResources leaves the policy's scope as it is.
func matchesAll(match registrationv1.MatchResources) bool {
	selectsAll := func(selector *metav1.LabelSelector) bool {
		return selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
	}
	return len(match.ResourceRules)+len(match.ExcludeResourceRules) == 0 && selectsAll(match.NamespaceSelector) && selectsAll(match.ObjectSelector)
}
