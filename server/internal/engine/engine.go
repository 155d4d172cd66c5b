// Package engine runs a set of rules on a request: matching, facts, modes, exceptions and the patch.
// It does no I/O, so a decision depends only on its request.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/trace"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// ErrInvalid marks a request that cannot be judged as it was sent.
var ErrInvalid = errors.New("invalid request")

// Engine is an immutable policy set.
type Engine struct {
	entries   []*Entry
	index     groupIndex
	resources map[schema.GroupKind]rules.Resource
	// groups are the API groups that rules name, "*" among them.
	groups       sets.Set[string]
	matchClasses int
	// controllers are the users whose writes may be excused through their owners.
	controllers []string
	// namespaces have policies of their own.
	namespaces map[string]*Namespace
}

// New takes ownership of the entries. Resources are the custom ones that the policy files define.
func New(entries []*Entry, exceptions []*Exception, resources []rules.Resource, controllers []string) *Engine {
	slices.SortStableFunc(entries, byOrder)
	exceptionsOf := byRule(exceptions)
	engine := &Engine{entries: entries, controllers: controllers, resources: map[schema.GroupKind]rules.Resource{}, groups: sets.New[string]()}
	engine.matchClasses = classify(entries)
	for i, entry := range entries {
		entry.position = i
		entry.prepare(exceptionsOf[entry.Name])
		for _, rule := range entry.resources {
			engine.groups.Insert(rule.APIGroups...)
		}
		for _, resource := range entry.Rule.Resources {
			engine.resources[resource.Kind] = resource
		}
	}
	for _, resource := range resources {
		engine.resources[resource.Kind] = resource
	}
	engine.index = newGroupIndex(entries, engine.groups)
	return engine
}

func byOrder(a, b *Entry) int {
	return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Binding, b.Binding))
}

func byRule(exceptions []*Exception) map[string][]*Exception {
	slices.SortFunc(exceptions, func(a, b *Exception) int { return cmp.Compare(a.Name, b.Name) })
	exceptionsOf := map[string][]*Exception{}
	for _, exception := range exceptions {
		for _, rule := range slices.Compact(slices.Sorted(slices.Values(exception.Rules))) {
			exceptionsOf[rule] = append(exceptionsOf[rule], exception)
		}
	}
	return exceptionsOf
}

// Entries returns the cluster's entries in the order in which they run. Callers must not change them.
func (e *Engine) Entries() []*Entry { return e.entries }

// Observer is told how each rule that matched ended. It sees only rounds that decide.
type Observer func(entry *Entry, findings []*gavelv1.Finding)

// run is the state of one call.
type run struct {
	engine    *Engine
	facts     *factStore
	request   *rules.Request
	decision  *gavelv1.Decision
	tracer    trace.Tracer // nil unless the call is being traced
	judged    []judged
	matches   matchCache
	measuring bool
	// unstored are the workloads that a made-up request's object would be made from.
	unstored []owner
	// groupInputs has, during a pass of mutation, the request as the first entry of each match group found it.
	groupInputs map[string]*rules.Request
	update      update
	// namespaceEdited says that a NamespacedRule has changed the object.
	namespaceEdited bool
	// objectUnknown says that a mutating rule lacked a fact, so later verdicts may be about the wrong object.
	objectUnknown bool
	// undecided are the findings that an exception might have excused, had its facts been supplied.
	undecided []*gavelv1.Finding
}

type judged struct {
	entry    *Entry
	findings []*gavelv1.Finding
}

// Decide answers with a decision or with needs. The request's Now must be set.
func (e *Engine) Decide(ctx context.Context, call *gavelv1.DecideRequest, observe Observer) (*gavelv1.DecideResponse, error) {
	r, err := e.start(call)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		r.tracer = span.TracerProvider().Tracer("gavel/engine")
	}
	if len(r.facts.needs) == 0 {
		candidates := e.entries
		if !call.GetExplain() {
			candidates = e.index.of(r.request).candidates(r.request.Target.Resource.Resource)
		}
		if own := e.namespaceOf(r.request); own != nil {
			candidates = own.among(candidates)
		}
		if err := r.runPhases(ctx, call.GetPhase(), candidates); err != nil {
			return nil, err
		}
	}
	if len(r.facts.needs) > 0 {
		return &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Needs{Needs: &gavelv1.Needs{Queries: r.facts.needs, MaxRounds: r.maxRounds()}}}, nil
	}
	r.conclude(observe)
	return &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Decision{Decision: r.decision}}, nil
}

func (e *Engine) start(call *gavelv1.DecideRequest) (*run, error) {
	if _, known := gavelv1.Phase_name[int32(call.GetPhase())]; !known {
		return nil, wire.InField("phase", fmt.Errorf("unknown phase %d", call.GetPhase()))
	}
	if err := call.GetNow().CheckValid(); err != nil {
		return nil, wire.InField("now", fmt.Errorf("now: %w", err))
	}
	request, err := wire.Request(call.GetAdmission())
	if err != nil {
		return nil, err
	}
	r := e.newRun(request, &factStore{})
	r.decision.Now, r.measuring = call.GetNow(), call.GetPhase() == gavelv1.Phase_PHASE_MEASURE
	request.Now, request.Explain, request.Facts = call.GetNow().AsTime(), call.GetExplain(), r.facts
	if err := r.facts.open(call); err != nil {
		return nil, err
	}
	return r, e.completeTarget(request, r.facts)
}

func (e *Engine) newRun(request *rules.Request, facts *factStore) *run {
	return &run{engine: e, request: request, facts: facts, decision: &gavelv1.Decision{}, matches: matchCache{byClass: make([]matchResult, e.matchClasses)}}
}

// maxRounds allows for the rule's own reads, each owner, a revision, and the rule's reads about what is made from them.
// A namespace's own mutations may take rounds before the cluster's know what to ask.
func (r *run) maxRounds() int32 {
	if r.facts.browsing || r.isByController() && controllerOf(r.request.Object).IsSet() || r.request.Operation == admissionv1.Update || r.engine.namespaceOf(r.request) != nil {
		return 4 + maxOwners + 1 + 3
	}
	return 0
}

func (r *run) runPhases(ctx context.Context, phase gavelv1.Phase, candidates []*Entry) error {
	r.judged = make([]judged, 0, len(candidates))
	if phase == gavelv1.Phase_PHASE_UNSPECIFIED || phase == gavelv1.Phase_PHASE_MUTATE {
		r.mutateAll(ctx, candidates)
		// As in a cluster, what mutation refuses is never validated.
		if phase == gavelv1.Phase_PHASE_MUTATE || r.denied() && len(r.facts.needs) == 0 {
			return ctx.Err()
		}
		phase = gavelv1.Phase_PHASE_VALIDATE
	}
	for _, entry := range candidates {
		if entry.runsIn(phase) && ctx.Err() == nil {
			r.judge(ctx, entry, phase)
		}
	}
	// A rule cut short may have returned anything.
	return ctx.Err()
}
