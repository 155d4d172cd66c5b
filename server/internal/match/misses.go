package match

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// Miss is a resource that a rule names, and that no request will be for.
type Miss struct {
	Err *field.Error
	// Certain is false where a cluster of another release might serve it.
	Certain bool
}

// connectOnly are the subresources whose requests all have the operation CONNECT.
var connectOnly = []string{"attach", "exec", "portforward", "proxy"}

// Misses holds resource rules against the built-in resources. Of custom ones it says nothing.
func Misses(resources registrationv1.MatchResources, path *field.Path) (misses []Miss) {
	builtIn := kinds.All()
	for i, rule := range resources.ResourceRules {
		// The group of a CustomResourceDefinition always has a dot.
		if slices.ContainsFunc(rule.APIGroups, func(group string) bool {
			return group == resourcerule.Wildcard || strings.Contains(group, ".") && !slices.ContainsFunc(builtIn, func(r kinds.Resource) bool { return r.Group == group })
		}) {
			continue
		}
		for j, pattern := range rule.Resources {
			if why, certain := whyMissed(&rule.RuleWithOperations, pattern, builtIn); why != "" {
				at := path.Child("resourceRules").Index(i).Child("resources").Index(j)
				misses = append(misses, Miss{strictjson.Mistake(at, fmt.Sprintf("%q matches nothing: %s", pattern, why)), certain})
			}
		}
	}
	return misses
}

func whyMissed(rule *registrationv1.RuleWithOperations, pattern string, builtIn []kinds.Resource) (why string, certain bool) {
	name, subresource := resourcerule.Split(pattern)
	if name == resourcerule.Wildcard {
		return "", false
	}
	var siblings, versions, subresources []string
	for _, resource := range builtIn {
		switch {
		case !slices.Contains(rule.APIGroups, resource.Group):
		case resource.Name == name:
			versions, subresources = append(versions, resource.Version), append(subresources, resource.Subresources...)
		default:
			siblings = append(siblings, resource.Name)
		}
	}
	switch {
	case len(versions) == 0:
		return whyAbsent(name, builtIn, siblings)
	case !slices.ContainsFunc(versions, func(version string) bool { return resourcerule.Has(rule.APIVersions, version) }):
		return fmt.Sprintf("it is served in apiVersions %q", versions), false
	case subresource != "" && subresource != resourcerule.Wildcard && !slices.Contains(subresources, subresource):
		return "there is no such subresource" + suggest.Hint(subresource, subresources), false
	case slices.Contains(connectOnly, subresource) && !resourcerule.Has(rule.Operations, registrationv1.Connect):
		return "its operation is CONNECT", true
	default:
		return "", false
	}
}

func whyAbsent(name string, builtIn []kinds.Resource, siblings []string) (why string, certain bool) {
	for _, resource := range builtIn {
		switch name {
		case resource.Name:
			return fmt.Sprintf("its API group is %q", resource.Group), true
		case strings.ToLower(resource.Kind):
			return fmt.Sprintf("write the plural, %q", resource.Name), true
		}
	}
	return "these apiGroups have no such resource" + suggest.Hint(name, siblings), false
}
