package match

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/selectors"
	"github.com/gavel-policy/gavel/internal/kube/unsent"
)

// Target is the requests of one operation for one resource. The group, resource and subresource may be wildcards.
type Target struct {
	schema.GroupResource
	Subresource string
	Operation   registrationv1.OperationType
	// Versions are those of the first matcher, which decides the form of the objects.
	Versions []string
	Scope    registrationv1.ScopeType
	// Names is empty when any name matches.
	Names []string
}

// Pattern gives the resource and subresource as a rule names them.
func (t Target) Pattern() string { return resourcerule.Join(t.Resource, t.Subresource) }

// Obstacle is why matchers have no request in common.
type Obstacle int

// The obstacles.
const (
	NoObstacle Obstacle = iota
	DisjointResources
	// NoSuchRequests and NeverSent say that they overlap only in what no cluster has, or sends to Gavel.
	NoSuchRequests
	NeverSent
	AllExcluded
	DisjointNamespaces
	DisjointObjects
)

// Reach returns what a cluster may send that all the matchers accept, or else why there is nothing.
// It errs on the side of more.
func (c *Catalog) Reach(matchers ...*Matcher) ([]Target, Obstacle) {
	var excluded []registrationv1.NamedRuleWithOperations
	var namespaces, objects []*metav1.LabelSelector
	for _, m := range matchers {
		excluded = append(excluded, m.excluded...)
		namespaces, objects = append(namespaces, m.Source.NamespaceSelector), append(objects, m.Source.ObjectSelector)
	}
	targets := Targets(matchers...)
	if len(targets) == 0 {
		return nil, DisjointResources
	}
	noNamespace, noObject := !selectors.Satisfiable(selectors.Terms(namespaces...)), !selectors.Satisfiable(selectors.Terms(objects...))
	for _, step := range []struct {
		obstacle Obstacle
		drops    func(Target) bool
	}{
		{NoSuchRequests, func(t Target) bool { return !c.exists(t) }},
		{NeverSent, func(t Target) bool { return unsent.Why(t.GroupResource) != "" }},
		{AllExcluded, func(t Target) bool { return slices.ContainsFunc(excluded, t.isWithin) }},
		{DisjointNamespaces, func(t Target) bool { return noNamespace && !c.isOutsideNamespaces(t) }},
		{DisjointObjects, func(Target) bool { return noObject }},
	} {
		if targets = slices.DeleteFunc(targets, step.drops); len(targets) == 0 {
			return nil, step.obstacle
		}
	}
	return targets, NoObstacle
}

// Targets returns what the resource rules of all the matchers name, whether or not it exists or is excluded.
func Targets(matchers ...*Matcher) (targets []Target) {
	common := matchers[0].rulesOrEverything()
	for _, next := range matchers[1:] {
		var narrowed []registrationv1.NamedRuleWithOperations
		others := next.rulesOrEverything()
		for i, a := range common {
			for j, b := range others {
				names, overlap := intersectNames(a.ResourceNames, b.ResourceNames)
				if !overlap {
					continue
				}
				for _, rule := range Intersect(&Matcher{Rules: common[i : i+1], Exact: matchers[0].Exact}, &Matcher{Rules: others[j : j+1], Exact: next.Exact}) {
					narrowed = append(narrowed, registrationv1.NamedRuleWithOperations{ResourceNames: names, RuleWithOperations: rule})
				}
			}
		}
		common = narrowed
	}
	for _, rule := range common {
		for _, group := range rule.APIGroups {
			for _, pattern := range rule.Resources {
				name, subresource := resourcerule.Split(pattern)
				for _, operation := range allOperations {
					if resourcerule.Has(rule.Operations, operation) {
						targets = append(targets, Target{
							schema.GroupResource{Group: group, Resource: name}, subresource, operation,
							rule.APIVersions, ptr.Deref(rule.Scope, registrationv1.AllScopes), rule.ResourceNames,
						})
					}
				}
			}
		}
	}
	return targets
}

func intersectNames(as, bs []string) (common []string, overlap bool) {
	if len(as) == 0 || len(bs) == 0 {
		return slices.Concat(as, bs), true
	}
	common = intersectLists(as, bs, func(a, b string) (string, bool) { return a, a == b })
	return common, len(common) > 0
}

func (c *Catalog) exists(t Target) bool {
	known := c.named(t.Resource, t.Group)
	switch {
	case !c.hasOperation(t.Group, t.Resource, t.Subresource, t.Operation):
		return false
	case len(known) == 0:
		// A rule often lists several groups and several resources, of which only some pairs exist.
		return c.isOpen(t.Group) || len(c.byName[t.Resource]) == 0
	default:
		return t.Group == resourcerule.Wildcard || resourcerule.MatchesScope(t.Scope, known[0].Namespaced)
	}
}

// isOutsideNamespaces reports whether a namespace selector has nothing to select by. A Namespace has its own labels.
func (c *Catalog) isOutsideNamespaces(t Target) bool {
	if resourcerule.Matches(t.Group, "") && resourcerule.Matches(t.Resource, "namespaces") {
		return false
	}
	known := c.named(t.Resource, t.Group)
	return t.Scope == registrationv1.ClusterScope || len(known) > 0 && !slices.ContainsFunc(known, func(r kinds.Resource) bool { return r.Namespaced })
}

// AllOutsideNamespaces reports whether no target has a namespace for a selector to select.
func (c *Catalog) AllOutsideNamespaces(targets []Target) bool {
	return !slices.ContainsFunc(targets, func(t Target) bool { return !c.isOutsideNamespaces(t) })
}

// isWithin reports whether the rule names every request of the target.
func (t Target) isWithin(rule registrationv1.NamedRuleWithOperations) bool {
	return resourcerule.Has(rule.APIGroups, t.Group) && resourcerule.HasResource(rule.Resources, t.Resource, t.Subresource) &&
		resourcerule.Has(rule.Operations, t.Operation) && resourcerule.Matches(ptr.Deref(rule.Scope, registrationv1.AllScopes), t.Scope) &&
		!slices.ContainsFunc(t.Versions, func(version string) bool { return !resourcerule.Has(rule.APIVersions, version) }) &&
		(len(rule.ResourceNames) == 0 || len(t.Names) > 0 && !slices.ContainsFunc(t.Names, func(name string) bool { return !slices.Contains(rule.ResourceNames, name) }))
}

// Excludes reports whether an exclusion names the resource in an operation, in whatever version and for whatever objects.
func (m *Matcher) Excludes(resource schema.GroupResource, subresource string, operation registrationv1.OperationType) bool {
	return slices.ContainsFunc(m.excluded, func(rule registrationv1.NamedRuleWithOperations) bool {
		return resourcerule.Has(rule.APIGroups, resource.Group) && resourcerule.HasResource(rule.Resources, resource.Resource, subresource) &&
			resourcerule.Has(rule.Operations, operation)
	})
}
