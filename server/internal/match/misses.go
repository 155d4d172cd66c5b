package match

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/selectors"
	"github.com/gavel-policy/gavel/internal/kube/unsent"
	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// Miss is a part of a MatchResources that no request will satisfy.
type Miss struct {
	Err *field.Error
	// Refused says that a Rule or an Exception with it does not load. No new case may set it: that would
	// stop a set from loading that an earlier release served.
	Refused bool
}

// UnsentRemedy is what to do about a rule on a resource that is never sent.
const UnsentRemedy = "leave it out, and guard it with RBAC"

type misses []Miss

func (m *misses) add(at *field.Path, format string, args ...any) {
	*m = append(*m, Miss{Err: strictjson.Mistake(at, fmt.Sprintf(format, args...))})
}

// Misses holds each part of a MatchResources, on its own, against what a cluster sends.
func (c *Catalog) Misses(resources registrationv1.MatchResources, path *field.Path) []Miss {
	var found misses
	for i, rule := range resources.ResourceRules {
		at := path.Child("resourceRules").Index(i)
		found.addPartialWildcards(&rule, at, "matches")
		found.addUnsent(c, &rule.Rule, at)
		before := len(found)
		for j, pattern := range rule.Resources {
			if why, refused := c.whyMissed(&rule.RuleWithOperations, pattern); why != "" {
				found = append(found, Miss{strictjson.Mistake(at.Child("resources").Index(j), fmt.Sprintf("%q matches nothing: %s", pattern, why)), refused})
			}
		}
		if len(found) == before {
			found.addConnect(c, &rule.RuleWithOperations, resources.ResourceRules, at)
		}
	}
	for i, rule := range resources.ExcludeResourceRules {
		at := path.Child("excludeResourceRules").Index(i)
		found.addPartialWildcards(&rule, at, "excludes")
		for j, pattern := range rule.Resources {
			if why, _ := c.whyMissed(&rule.RuleWithOperations, pattern); why != "" {
				found.add(at.Child("resources").Index(j), "%q excludes nothing: %s", pattern, why)
			}
		}
	}
	const contradiction = "selects nothing: no labels satisfy all of its terms, and all must hold; to allow several values, list them in one In"
	if !selectors.Satisfiable(selectors.Terms(resources.NamespaceSelector)) {
		found.add(path.Child("namespaceSelector"), contradiction)
	}
	if !selectors.Satisfiable(selectors.Terms(resources.ObjectSelector)) {
		found.add(path.Child("objectSelector"), contradiction)
	}
	return found
}

func isPartialWildcard(pattern string) bool {
	return pattern != resourcerule.Wildcard && strings.Contains(pattern, resourcerule.Wildcard)
}

func (m *misses) addPartialWildcards(rule *registrationv1.NamedRuleWithOperations, at *field.Path, verb string) {
	const format = `%q %s nothing: "*" is a wildcard only on its own; list each %s, or write "*" and test request.resource.%[3]s in a match condition`
	for i, group := range rule.APIGroups {
		if isPartialWildcard(group) {
			m.add(at.Child("apiGroups").Index(i), format, group, verb, "group")
		}
	}
	for i, version := range rule.APIVersions {
		if isPartialWildcard(version) {
			m.add(at.Child("apiVersions").Index(i), format, version, verb, "version")
		}
	}
	for i, pattern := range rule.Resources {
		if name, subresource := resourcerule.Split(pattern); isPartialWildcard(name) || isPartialWildcard(subresource) {
			m.add(at.Child("resources").Index(i), format, pattern, verb, "resource")
		}
	}
	for i, name := range rule.ResourceNames {
		if strings.Contains(name, resourcerule.Wildcard) {
			m.add(at.Child("resourceNames").Index(i), `%q %s only an object of that very name: "*" is no wildcard here; `+
				"leave resourceNames out, and test the name in a match condition if only some are meant", name, verb)
		}
	}
}

func (m *misses) addUnsent(c *Catalog, rule *registrationv1.Rule, at *field.Path) {
	const format = "%q is never sent to Gavel: %s; " + UnsentRemedy
	var others []string
	for i, group := range rule.APIGroups {
		if why := unsent.Why(schema.GroupResource{Group: group, Resource: resourcerule.Wildcard}); why != "" {
			m.add(at.Child("apiGroups").Index(i), format, group, why)
		} else {
			others = append(others, group)
		}
	}
	for i, pattern := range rule.Resources {
		name, _ := resourcerule.Split(pattern)
		known := c.named(name, others...)
		if name == resourcerule.Wildcard && !slices.ContainsFunc(others, c.isOpen) {
			known = c.builtInOf(others, rule.APIVersions)
		}
		if len(known) > 0 && !slices.ContainsFunc(known, func(r kinds.Resource) bool { return unsent.Why(r.GroupResource()) == "" }) {
			m.add(at.Child("resources").Index(i), format, pattern, unsent.Why(known[0].GroupResource()))
		}
	}
}

// addConnect passes over a CONNECT that is listed among other operations where there is nothing to connect to, or
// where another rule has the subresources.
func (m *misses) addConnect(c *Catalog, rule *registrationv1.RuleWithOperations, all []registrationv1.NamedRuleWithOperations, at *field.Path) {
	listed := slices.Index(rule.Operations, registrationv1.Connect)
	if listed < 0 || c.connects(rule) {
		return
	}
	var meant []string
	for _, pattern := range rule.Resources {
		if name, _ := resourcerule.Split(pattern); name == resourcerule.Wildcard {
			meant = append(meant, connectable(inGroups(c.builtIn, rule.APIGroups))...)
		} else {
			meant = append(meant, connectable(c.named(name, rule.APIGroups...))...)
		}
	}
	if len(rule.Operations) > 1 && (len(meant) == 0 || slices.ContainsFunc(all, func(other registrationv1.NamedRuleWithOperations) bool { return c.connects(&other.RuleWithOperations) })) {
		return
	}
	m.add(at.Child("operations").Index(listed), "CONNECT matches nothing here: it is only for subresources; name them in resources, as in %s",
		cmp.Or(strings.Join(meant, ", "), "pods/exec"))
}

func (c *Catalog) connects(rule *registrationv1.RuleWithOperations) bool {
	return resourcerule.Has(rule.Operations, registrationv1.Connect) && slices.ContainsFunc(rule.Resources, func(pattern string) bool {
		name, subresource := resourcerule.Split(pattern)
		return slices.ContainsFunc(rule.APIGroups, func(group string) bool { return c.hasOperation(group, name, subresource, registrationv1.Connect) })
	})
}

func (c *Catalog) whyMissed(rule *registrationv1.RuleWithOperations, pattern string) (why string, refused bool) {
	name, subresource := resourcerule.Split(pattern)
	known, open := c.named(name, rule.APIGroups...), slices.ContainsFunc(rule.APIGroups, c.isOpen)
	if why := c.whyInOtherRelease(&rule.Rule, name); why != "" && !open {
		return why, false
	}
	var absent string
	if len(known) == 0 && !open && name != resourcerule.Wildcard {
		absent, refused = c.whyAbsent(name, rule.APIGroups)
	}
	switch {
	case refused:
		return absent, true
	case isPartialWildcard(name) || isPartialWildcard(subresource):
		return "", false
	case len(rule.APIGroups) > 0 && !slices.ContainsFunc(rule.APIGroups, func(group string) bool { return !strings.Contains(group, "/") }):
		return "write its group in apiGroups without the version", false
	case pattern != strings.ToLower(pattern):
		return "write the resource's plural in lower case, not its kind", false
	case name == resourcerule.Wildcard && !open && len(c.builtInOf(rule.APIGroups, rule.APIVersions)) == 0 &&
		!slices.ContainsFunc(slices.Concat(rule.APIGroups, rule.APIVersions), isPartialWildcard):
		return "nothing is served in these apiGroups and apiVersions; take them from kubectl api-versions", false
	case name == resourcerule.Wildcard:
		return c.whyNoOperation(rule, name, subresource), false
	case absent != "":
		return absent, false
	case len(known) == 0:
		if meant := inGroups(c.byKind[name], rule.APIGroups); len(meant) > 0 {
			return fmt.Sprintf("write the plural, %q", meant[0].Name), false
		}
		return c.whyNoOperation(rule, name, subresource), false
	case slices.ContainsFunc(rule.APIGroups, func(group string) bool {
		return c.isOpen(group) && (group == resourcerule.Wildcard || len(inGroups(known, []string{group})) == 0)
	}):
		// Another group may have a resource of the same name, with versions and a scope of its own.
		return c.whyNoOperation(rule, name, subresource), false
	}
	var versions, subresources []string
	for _, resource := range known {
		versions, subresources = append(versions, resource.Version), append(subresources, resource.Subresources...)
	}
	scope := ptr.Deref(rule.Scope, registrationv1.AllScopes)
	switch noOperation := c.whyNoOperation(rule, name, subresource); {
	case !slices.ContainsFunc(versions, func(version string) bool { return resourcerule.Has(rule.APIVersions, version) }):
		if slices.ContainsFunc(rule.APIVersions, isPartialWildcard) {
			return "", false
		}
		return fmt.Sprintf("it is served in apiVersions %q; name one of those", versions), false
	case subresource != "" && subresource != resourcerule.Wildcard && !slices.Contains(subresources, subresource):
		return "there is no such subresource" + suggest.Hint(subresource, subresources), false
	case noOperation != "":
		return noOperation, !open && subresourceOperations[subresource] == registrationv1.Connect
	case !slices.ContainsFunc(known, func(r kinds.Resource) bool { return resourcerule.MatchesScope(scope, r.Namespaced) }):
		return fmt.Sprintf("its scope is not %s; leave scope out", scope), false
	default:
		return "", false
	}
}

// whyNoOperation finds a subresource that has none of the rule's operations.
func (c *Catalog) whyNoOperation(rule *registrationv1.RuleWithOperations, name, subresource string) string {
	only, isBuiltIn := subresourceOperations[subresource]
	switch {
	case !isBuiltIn || slices.ContainsFunc(allOperations, func(operation registrationv1.OperationType) bool {
		return resourcerule.Has(rule.Operations, operation) && slices.ContainsFunc(rule.APIGroups, func(group string) bool {
			return c.hasOperation(group, name, subresource, operation)
		})
	}):
		return ""
	case only == "":
		return "reads do not pass through admission; guard it with RBAC"
	default:
		return fmt.Sprintf("its operation is %s; add that to operations", only)
	}
}

// whyInOtherRelease finds a resource that only an older or a newer release serves in the rule's versions.
func (c *Catalog) whyInOtherRelease(rule *registrationv1.Rule, name string) string {
	named := func(r kinds.Resource) bool {
		return r.Name == name && resourcerule.Has(rule.APIGroups, r.Group) && resourcerule.Has(rule.APIVersions, r.Version)
	}
	if at := slices.IndexFunc(c.anyRelease, named); at >= 0 && !slices.ContainsFunc(c.byName[name], named) {
		return c.release.WhyUnserved(c.anyRelease[at].GroupVersionKind(), nil)
	}
	return ""
}

func (c *Catalog) whyAbsent(name string, groups []string) (why string, refused bool) {
	var siblings []string
	for _, resource := range c.builtIn {
		// Only the default release's resources refuse, so that naming another release never stops a set from loading.
		refused, _ = kinds.DefaultRelease.CanServe(resource.GroupResource(), func(string) bool { return true })
		switch name {
		case resource.Name:
			return fmt.Sprintf("its API group is %q", resource.Group), refused
		case strings.ToLower(resource.Kind):
			return fmt.Sprintf("write the plural, %q", resource.Name), refused
		}
		if slices.Contains(groups, resource.Group) {
			siblings = append(siblings, resource.Name)
		}
	}
	return "these apiGroups have no such resource" + suggest.Hint(name, siblings), false
}
