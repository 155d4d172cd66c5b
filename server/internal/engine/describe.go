package engine

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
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
	namespaces := slices.Sorted(maps.Keys(e.namespaces))
	reads, seenWorkloads := &readList{}, map[schema.GroupVersionKind]bool{}
	describe := func(entry *Entry) {
		for _, custom := range entry.Rule.Workloads {
			// Callers make every namespace's pods by these, so they are not a team's to say.
			if entry.Namespace == "" && !seenWorkloads[custom.Kind] {
				seenWorkloads[custom.Kind] = true
				kind := &gavelv1.Kind{ApiVersion: custom.Kind.GroupVersion().String(), Kind: custom.Kind.Kind}
				description.Workloads = append(description.Workloads, &gavelv1.Workload{Kind: kind, Resource: custom.Resource, Template: custom.Template})
			}
		}
		reads.add(entry.reads, entry.Name)
		reads.add(entry.ownerReads, "")
	}
	for _, entry := range e.entries {
		for _, interest := range entry.Interests() {
			interest.Digest = e.digestWithExceptions(entry, namespaces)
			description.Interests = append(description.Interests, interest)
		}
		describe(entry)
	}
	for _, name := range namespaces {
		own := e.namespaces[name]
		description.Interests = append(description.Interests, own.interests...)
		for _, entry := range own.entries {
			describe(entry)
		}
		for _, entry := range own.excusing {
			describe(entry)
		}
	}
	description.Reads = reads.all
	for _, phase := range phases {
		description.Prefetches = append(description.Prefetches, e.prefetches(phase)...)
	}
	return description
}

// readList has each read once, with the rules that declare it.
type readList struct {
	all      []*gavelv1.Read
	byText   map[string]*gavelv1.Read
	declared map[[2]string]bool
}

func (l *readList) add(reads []*gavelv1.Read, rule string) {
	if l.byText == nil {
		l.byText, l.declared = map[string]*gavelv1.Read{}, map[[2]string]bool{}
	}
	for _, read := range reads {
		if read.GetNamespaced() {
			// Nothing is cached for it, so one read serves every namespace.
			read = &gavelv1.Read{Kind: read.GetKind(), Fresh: true, Namespaced: true, Large: read.GetLarge(), Indexes: read.GetIndexes()}
		}
		text, _ := proto.MarshalOptions{Deterministic: true}.Marshal(read) // Loading has refused invalid UTF-8.
		key := string(text)
		if l.byText[key] == nil {
			l.byText[key] = proto.CloneOf(read)
			l.all = append(l.all, l.byText[key])
		}
		if seen := l.byText[key]; rule != "" && !l.declared[[2]string{key, rule}] {
			l.declared[[2]string{key, rule}] = true
			seen.Rules = append(seen.Rules, rule)
		}
	}
}

// Interests has one for each phase in which the entry runs.
func (e *Entry) Interests() (interests []*gavelv1.Interest) {
	for _, phase := range phases {
		if e.runsIn(phase) && !e.Passive && len(e.resources) > 0 {
			interests = append(interests, e.interest(phase))
		}
	}
	return interests
}

// Reads are the queries that the entry may ask, for its exceptions too.
func (e *Entry) Reads() []*gavelv1.Read { return slices.Concat(e.reads, e.ReadsFor(nil)) }

// ReadsFor gives what the entry reads for one exception's sake or, given nil, for that of allowPods.
func (e *Entry) ReadsFor(exception *Exception) (reads []*gavelv1.Read) {
	if exception != nil {
		for _, read := range exception.Filter.Conditions.Reads {
			reads = append(reads, wire.ReadTo(read))
		}
	}
	if len(e.ownerKinds[exception]) > 0 {
		reads = append(reads, e.ownerReads...)
	}
	return reads
}

func (e *Entry) interest(phase gavelv1.Phase) *gavelv1.Interest {
	interest := &gavelv1.Interest{
		Rule:              e.Name,
		Language:          e.Language,
		Phase:             phase,
		Digest:            e.Digest,
		Resources:         e.described,
		NamespaceSelector: strings.Join(selectorTexts(e.Scope.NamespaceSelector, e.Filter.Matcher.NamespaceSelector), ","),
		ObjectSelectors:   selectorTexts(e.Scope.ObjectSelector, e.Filter.Matcher.ObjectSelector),
		ExactVersion:      e.Scope.Exact,
		FailClosed:        e.enforces() && !e.IgnoreFailure,
		SideEffects:       e.Rule.Meter != nil && phase == gavelv1.Phase_PHASE_VALIDATE,
	}
	if interest.Namespace = e.Namespace; e.Namespace != "" {
		interest.NamespaceSelector = strings.TrimSuffix(corev1.LabelMetadataName+"="+e.Namespace+","+interest.GetNamespaceSelector(), ",")
	}
	interest.Charges = interest.GetSideEffects() && slices.ContainsFunc(e.reads, (*gavelv1.Read).GetLedger)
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
