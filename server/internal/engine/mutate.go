package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/jsonpatch"
)

// How many changed paths a WouldMutate finding lists.
const maxListedPaths = 5

// mutateAll runs the mutating entries, each on the last one's output, and writes one patch for all.
func (r *run) mutateAll(ctx context.Context, candidates []*Entry) error {
	received := r.request.Object
	defer func() { r.groupInputs = nil }()
	again := sets.New[*Entry]()
	for _, entry := range candidates {
		if entry.Rule.Mutate != nil && ctx.Err() == nil && r.mutate(ctx, entry) && entry.Rule.Reinvoke {
			again.Insert(entry)
		}
	}
	if r.request.Object == received {
		return nil
	}
	r.groupInputs = nil
	for _, entry := range candidates {
		switch {
		case !again.Has(entry) && entry.Rule.Recheck == nil || ctx.Err() != nil || r.denied():
		case again.Has(entry):
			r.forget(entry)
			r.mutate(ctx, entry)
		default:
			r.recheck(ctx, entry)
		}
	}
	operations := jsonpatch.Diff(root(received), root(r.request.Object))
	if len(operations) == 0 {
		return nil
	}
	patch, err := json.Marshal(operations)
	r.decision.JsonPatch = string(patch)
	return err
}

// forget drops what an entry said in the first pass.
func (r *run) forget(entry *Entry) {
	r.judged = slices.DeleteFunc(r.judged, func(first judged) bool { return first.entry == entry })
}

// evaluateMutation is evaluate within a pass of mutation.
func (r *run) evaluateMutation(ctx context.Context, entry *Entry, call ruleFunc) evaluation {
	if entry.MatchGroup != "" && r.groupInputs[entry.MatchGroup] == nil {
		if r.groupInputs == nil {
			r.groupInputs = map[string]*rules.Request{}
		}
		r.groupInputs[entry.MatchGroup] = r.request
	}
	r.facts.begin(entry.reads)
	if entry.AllowExisting && onlyChangesFinalizers(r.request) {
		// Much of a stored object is immutable, so a patch could keep it from ever being deleted.
		// So could a failure to match, and the rule would change nothing either way.
		return evaluation{Result: rules.Result{Skipped: "only finalizers change"}}
	}
	if entry.AllowExisting && onlyAdvancesDeletion(r.request) {
		return evaluation{Result: rules.Result{Skipped: "the object is being deleted"}}
	}
	return r.evaluate(ctx, entry, r.request, call)
}

// recheck records only a failure: otherwise what the entry did in the first pass stands.
func (r *run) recheck(ctx context.Context, entry *Entry) {
	outcome := r.evaluateMutation(ctx, entry, entry.Rule.Recheck)
	if w := r.newWrite(entry, r.request, entry.Rule.Recheck, &outcome); len(w.violations) > 0 && !errors.Is(outcome.factErr, errAsked) {
		w.applyExceptions(ctx)
		r.forget(entry)
		r.record(entry, gavelv1.Phase_PHASE_MUTATE, &outcome, w.findings(), w.exceptionSteps())
	}
}

// mutate runs one entry, and reports whether it applied to the request.
func (r *run) mutate(ctx context.Context, entry *Entry) bool {
	var edited *rules.Object
	outcome := r.evaluateMutation(ctx, entry, func(ctx context.Context, request *rules.Request) (result rules.Result, err error) {
		result, edited, err = edit(ctx, entry.Rule, request)
		return result, err
	})
	if errors.Is(outcome.factErr, errAsked) {
		return false
	}
	var changes []jsonpatch.Operation
	if edited != nil && outcome.err == nil && outcome.factErr == nil {
		changes = jsonpatch.Diff(root(r.request.Object), root(edited))
	}
	var findings []*gavelv1.Finding
	var steps []*gavelv1.ExceptionStep
	if len(entry.findings(&outcome))+len(changes) > 0 {
		w := r.newWrite(entry, r.request, entry.findChanges, &outcome)
		var undecided []*gavelv1.Finding
		edited, changes, undecided = w.permittedEdit(ctx, edited, changes)
		findings, steps = append(w.findings(), undecided...), w.exceptionSteps()
	}
	applies := len(changes) > 0
	if applies {
		r.request = r.request.WithObject(edited)
	}
	r.objectUnknown = r.objectUnknown || entry.enforces() && slices.ContainsFunc(findings, (*gavelv1.Finding).GetUnknown)
	r.addEffects(entry, &rules.Result{AuditAnnotations: outcome.AuditAnnotations}, false)
	if step := r.record(entry, gavelv1.Phase_PHASE_MUTATE, &outcome, findings, steps); step != nil && applies {
		step.Outcome, step.Detail = gavelv1.Step_OUTCOME_MUTATED, listPaths(changes)
	}
	return outcome.Skipped == ""
}

// permittedEdit returns the part of an edit that applies. The rest, which the mode or an exception keeps
// from applying, becomes a finding. Undecided names a fact that might have spared the object more.
func (w *write) permittedEdit(ctx context.Context, edited *rules.Object, changes []jsonpatch.Operation) (
	_ *rules.Object, applied []jsonpatch.Operation, undecided []*gavelv1.Finding,
) {
	if len(changes) == 0 {
		w.applyExceptions(ctx)
		return nil, nil, nil
	}
	finding := wouldMutate(changes)
	v := &violation{Finding: finding, out: w.entry.finding(finding, w.entry.Actions)}
	w.violations = append(w.violations, v)
	if w.applyExceptions(ctx); v.exception != nil {
		return nil, nil, nil
	}
	// The candidates that are left all have images.
	var spared []jsonpatch.Operation
	if len(w.containersOf(w.request.Object, v.candidates...)) > 0 {
		if rest, err := w.restoreContainers(edited, v.candidates); err == nil {
			spared, changes, edited = jsonpatch.Diff(root(rest), root(edited)), jsonpatch.Diff(root(w.request.Object), root(rest)), rest
		}
	}
	if w.entry.enforces() || len(changes) == 0 {
		w.violations = w.violations[:len(w.violations)-1]
	} else {
		v.out.Message = wouldMutate(changes).Message
	}
	if len(spared) > 0 {
		by := slices.IndexFunc(v.candidates, func(exception *Exception) bool { return len(w.containersOf(w.request.Object, exception)) > 0 })
		w.violations = append(w.violations, &violation{out: w.entry.finding(wouldMutate(spared), nil), exception: v.candidates[by]})
	}
	if !w.entry.enforces() || len(changes) == 0 {
		return nil, nil, nil
	}
	return edited, changes, v.undecided[:min(1, len(v.undecided))]
}

// findChanges gives what the entry's mutation would change as a finding, for the objects that the engine makes up.
func (e *Entry) findChanges(ctx context.Context, request *rules.Request) (rules.Result, error) {
	result, edited, err := edit(ctx, e.Rule, request)
	if edited != nil && !edited.SameAt(request.Object) {
		result.Findings = append(slices.Clip(result.Findings), rules.Finding{Code: codeWouldMutate})
	}
	return result, err
}

// edit lets the rule change an untyped copy, since a typed one would drop the fields of a newer cluster.
func edit(ctx context.Context, rule *rules.Rule, request *rules.Request) (rules.Result, *rules.Object, error) {
	object := request.Object.Unstructured()
	result, err := rule.Mutate(ctx, request, object)
	// With no object, as in a DELETE, an API server refuses any patch.
	if err != nil || request.Object == nil {
		return result, nil, err
	}
	edited, err := toObject(object)
	if err != nil {
		return result, nil, fmt.Errorf("the mutated object: %w", err)
	}
	return result, edited, nil
}

func wouldMutate(changes []jsonpatch.Operation) rules.Finding {
	finding := rules.Finding{Code: codeWouldMutate, Message: "would change " + listPaths(changes), Warning: true}
	for _, change := range changes {
		finding.DependsOn = append(finding.DependsOn, strings.ReplaceAll(strings.TrimPrefix(change.Path, "/"), "/", "."))
	}
	return finding
}

func listPaths(changes []jsonpatch.Operation) string {
	var paths []string
	for _, change := range changes[:min(len(changes), maxListedPaths)] {
		paths = append(paths, change.Path)
	}
	if rest := len(changes) - len(paths); rest > 0 {
		paths = append(paths, fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(paths, ", ")
}
