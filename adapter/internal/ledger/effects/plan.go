package effects

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Tasks are the kinds of background work that a policy set calls for.
type Tasks struct{ Effects, Quotas bool }

// Plan is what the ledger needs to know of one cluster revision. A namespace's own policies never meter.
type Plan struct {
	Revision string
	Tasks    Tasks
	// Rules and resources are those that can have side effects.
	Rules     sets.Set[string]
	resources []*gavelv1.ResourceRule
	// charging has the rules that charge quotas.
	charging sets.Set[string]
	// readingQuotas has the plural names of the resources whose requests are judged against quotas.
	readingQuotas sets.Set[string]
	// Searched has the kinds that rules look through as a whole, as a rule does for another holder of a value.
	Searched []schema.GroupVersionKind
}

// NewPlan reads a description, which may be nil.
func NewPlan(description *gavelv1.DescribeResponse) *Plan {
	p := &Plan{Revision: policyapi.ClusterRevision(description), Rules: sets.New[string](), charging: sets.New[string](), readingQuotas: sets.New[string]()}
	for _, interest := range description.GetInterests() {
		if interest.GetSideEffects() {
			p.Tasks.Effects = true
			p.Rules.Insert(interest.GetRule())
			p.resources = append(p.resources, interest.GetResources()...)
		}
		if interest.GetCharges() {
			p.charging.Insert(interest.GetRule())
		}
	}
	for _, read := range description.GetReads() {
		switch kind := read.GetKind(); {
		case read.GetLedger():
			p.Tasks.Quotas = p.Tasks.Quotas || quotaapi.IsKind(kind)
		case kind != nil && read.GetName() == "" && !read.GetFresh():
			p.Searched = append(p.Searched, factquery.KindOf(kind))
		}
	}
	for _, prefetch := range description.GetPrefetches() {
		if quotaapi.IsKind(prefetch.GetQuery().GetObjects().GetKind()) {
			p.readingQuotas.Insert(prefetch.GetResources()...)
		}
	}
	return p
}

// Affects reports whether writes to the resource can have side effects.
func (p *Plan) Affects(resource schema.GroupResource) bool {
	return slices.ContainsFunc(p.resources, func(rule *gavelv1.ResourceRule) bool {
		return resourcerule.Covers(rule, resource, "")
	})
}

// Charges reports whether writes to the resource are charged to quotas.
func (p *Plan) Charges(resource schema.GroupResource) bool {
	return p.readingQuotas.HasAny(resource.Resource, resourcerule.Wildcard) && p.Affects(resource)
}

// MayCharge reports whether the rule charges quotas. An older server does not say which do, so then any may.
func (p *Plan) MayCharge(rule string) bool { return len(p.charging) == 0 || p.charging.Has(rule) }
