package engine

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

var phases = []gavelv1.Phase{gavelv1.Phase_PHASE_MUTATE, gavelv1.Phase_PHASE_VALIDATE, gavelv1.Phase_PHASE_MEASURE}

// Describe lists what the rules match, read and usually ask for.
func (e *Engine) Describe() *gavelv1.DescribeResponse {
	description := &gavelv1.DescribeResponse{Controllers: e.controllers}
	seenReads, seenWorkloads := map[string]*gavelv1.Read{}, map[schema.GroupVersionKind]bool{}
	for _, entry := range e.entries {
		for _, phase := range phases {
			if entry.runsIn(phase) && !entry.Passive && len(entry.resources) > 0 {
				description.Interests = append(description.Interests, entry.interest(phase))
			}
		}
		for _, custom := range entry.Rule.Workloads {
			if !seenWorkloads[custom.Kind] {
				seenWorkloads[custom.Kind] = true
				kind := &gavelv1.Kind{ApiVersion: custom.Kind.GroupVersion().String(), Kind: custom.Kind.Kind}
				description.Workloads = append(description.Workloads, &gavelv1.Workload{Kind: kind, Resource: custom.Resource, Template: custom.Template})
			}
		}
		for i, read := range slices.Concat(entry.reads, entry.ownerReads) {
			key := read.String()
			if seenReads[key] == nil {
				seenReads[key] = proto.CloneOf(read)
				description.Reads = append(description.Reads, seenReads[key])
			}
			if seen := seenReads[key]; i < len(entry.reads) && !slices.Contains(seen.GetRules(), entry.Name) {
				seen.Rules = append(seen.Rules, entry.Name)
			}
		}
	}
	for _, phase := range phases {
		description.Prefetches = append(description.Prefetches, e.prefetches(phase)...)
	}
	return description
}

func (e *Entry) interest(phase gavelv1.Phase) *gavelv1.Interest {
	interest := &gavelv1.Interest{
		Rule:              e.Name,
		Phase:             phase,
		Digest:            e.Digest,
		NamespaceSelector: strings.Join(selectorTexts(e.Scope.NamespaceSelector, e.Filter.Matcher.NamespaceSelector), ","),
		ObjectSelectors:   selectorTexts(e.Scope.ObjectSelector, e.Filter.Matcher.ObjectSelector),
		ExactVersion:      e.Scope.Exact,
		FailClosed:        e.enforces() && !e.IgnoreFailure,
		SideEffects:       e.Rule.Meter != nil && phase == gavelv1.Phase_PHASE_VALIDATE,
	}
	interest.Charges = interest.GetSideEffects() && slices.ContainsFunc(e.reads, (*gavelv1.Read).GetLedger)
	for _, rule := range e.resources {
		interest.Resources = append(interest.Resources, resourceRule(rule))
	}
	return interest
}

func selectorTexts(selectors ...labels.Selector) []string {
	var texts []string
	for _, selector := range selectors {
		if selector != nil {
			texts = append(texts, selector.String())
		}
	}
	return slices.Compact(texts)
}

func resourceRule(rule registrationv1.RuleWithOperations) *gavelv1.ResourceRule {
	written := &gavelv1.ResourceRule{Groups: rule.APIGroups, Versions: rule.APIVersions, Resources: rule.Resources}
	if *rule.Scope != registrationv1.AllScopes {
		written.Scope = string(*rule.Scope)
	}
	for _, operation := range slices.Sorted(maps.Keys(wire.Operations)) {
		if resourcerule.Has(rule.Operations, registrationv1.OperationType(wire.Operations[operation])) {
			written.Operations = append(written.Operations, operation)
		}
	}
	return written
}

// prefetches lists each query once, with all the resources that want it.
func (e *Engine) prefetches(phase gavelv1.Phase) []*gavelv1.Prefetch {
	var prefetches []*gavelv1.Prefetch
	byQuery := map[wire.QueryKey]*gavelv1.Prefetch{}
	for _, entry := range e.entries {
		if !entry.runsIn(phase) {
			continue
		}
		queries := slices.Clip(entry.Rule.Prefetch)
		if entry.selectsByNamespace() {
			queries = append(queries, rules.NamespaceQuery(rules.RequestNamespace))
		}
		for _, query := range queries {
			key := wire.KeyOf(&query)
			if byQuery[key] == nil {
				byQuery[key] = &gavelv1.Prefetch{Query: wire.QueryTo(&query), Phase: phase}
				prefetches = append(prefetches, byQuery[key])
			}
			byQuery[key].Resources = append(byQuery[key].Resources, entry.resourceNames()...)
		}
	}
	for _, prefetch := range prefetches {
		prefetch.Resources = slices.Compact(slices.Sorted(slices.Values(prefetch.GetResources())))
		if slices.Contains(prefetch.GetResources(), resourcerule.Wildcard) {
			prefetch.Resources = []string{resourcerule.Wildcard}
		}
	}
	return prefetches
}
