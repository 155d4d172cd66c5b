package ledger

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// duties are the kinds of background work that a policy set calls for.
type duties struct{ effects, quotas bool }

// plan is what the ledger needs to know of one policy revision.
type plan struct {
	revision string
	duties   duties
	// rules and resources are those that can have side effects.
	rules     sets.Set[string]
	resources []*gavelv1.ResourceRule
	// readingQuotas has the plural names of the resources whose requests are judged against quotas.
	readingQuotas sets.Set[string]
	// searched has the kinds that rules look through as a whole, as a rule does for another holder of a value.
	searched []schema.GroupVersionKind
}

func newPlan(description *gavelv1.DescribeResponse) *plan {
	p := &plan{revision: description.GetRevision(), rules: sets.New[string](), readingQuotas: sets.New[string]()}
	for _, interest := range description.GetInterests() {
		if interest.GetSideEffects() {
			p.duties.effects = true
			p.rules.Insert(interest.GetRule())
			p.resources = append(p.resources, interest.GetResources()...)
		}
	}
	for _, read := range description.GetReads() {
		switch kind := read.GetKind(); {
		case read.GetLedger():
			p.duties.quotas = p.duties.quotas || quotaapi.IsKind(kind)
		case kind != nil && read.GetName() == "" && !read.GetFresh():
			p.searched = append(p.searched, schema.FromAPIVersionAndKind(kind.GetApiVersion(), kind.GetKind()))
		}
	}
	for _, prefetch := range description.GetPrefetches() {
		if quotaapi.IsKind(prefetch.GetQuery().GetObjects().GetKind()) {
			p.readingQuotas.Insert(prefetch.GetResources()...)
		}
	}
	return p
}

// affects reports whether writes to the resource can have side effects.
func (p *plan) affects(resource schema.GroupResource) bool {
	return slices.ContainsFunc(p.resources, func(rule *gavelv1.ResourceRule) bool {
		return covers(rule.GetGroups(), resource.Group) && covers(rule.GetResources(), resource.Resource)
	})
}

// charges reports whether writes to the resource are charged to quotas.
func (p *plan) charges(resource schema.GroupResource) bool {
	return p.readingQuotas.HasAny(resource.Resource, "*") && p.affects(resource)
}

func covers(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern = strings.TrimSuffix(pattern, "/*")
		return pattern == "*" || pattern == name
	})
}
