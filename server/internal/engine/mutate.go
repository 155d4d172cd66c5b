package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// How many changed paths a WouldMutate finding lists.
const maxListedPaths = 5

// mutateAll runs the mutating entries, each on the last one's output, and writes one patch for all.
func (r *run) mutateAll(ctx context.Context, candidates []*Entry) {
	received := r.request
	startOver := func() {
		r.request, r.judged, r.objectUnknown, r.undecided = received, r.judged[:0], false, nil
		r.decision.Steps, r.decision.AuditAnnotations = nil, nil
		r.mutateOnce(ctx, candidates)
	}
	if r.mutateOnce(ctx, candidates); r.needsSecondPass() {
		r.update.narrow = r.request.Object
		if startOver(); r.isRefusedAsKept(ctx, candidates) {
			r.update.wholeTemplate = true
			startOver()
		}
	}
	if r.request == received {
		return
	}
	if r.namespaceEdited {
		r.refuseBorrowedRights(ctx, received, candidates)
	}
	if r.request.Explain {
		r.noteUnsettled(ctx, candidates)
	}
	if operations := jsonpatch.Diff(root(received.Object), root(r.request.Object)); len(operations) > 0 {
		r.decision.JsonPatch = jsonpatch.Text(operations)
	}
}

func (r *run) mutateOnce(ctx context.Context, candidates []*Entry) {
	received := r.request.Object
	defer func() { r.groupInputs = nil }()
	var again []*Entry
	var repeated []string
	for i, entry := range candidates {
		switch {
		case entry.Rule.Mutate == nil || ctx.Err() != nil || slices.Contains(repeated, entry.RepeatGroup):
		case entry.RepeatGroup != "":
			repeated = append(repeated, entry.RepeatGroup)
			r.repeat(ctx, entry.RepeatGroup, candidates[i:])
		case r.mutate(ctx, entry) && entry.Rule.Reinvoke && entry.Namespace == "":
			again = append(again, entry)
		}
	}
	if r.request.Object == received {
		return
	}
	r.groupInputs = nil
	for _, entry := range candidates {
		reinvokes := len(again) > 0 && again[0] == entry
		if reinvokes {
			again = again[1:]
		}
		switch {
		case !reinvokes && entry.Rule.Recheck == nil || ctx.Err() != nil || r.denied():
		case reinvokes:
			r.forget(entry)
			r.mutate(ctx, entry)
		default:
			r.recheck(ctx, entry)
		}
	}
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
	r.facts.begin(entry.reads, entry.Namespace)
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
	if outcome.isEmpty() || errors.Is(outcome.factErr, errAsked) {
		return
	}
	if w := r.newWrite(entry, r.request, entry.Rule.Recheck, &outcome); len(w.violations) > 0 {
		w.applyExceptions(ctx)
		r.forget(entry)
		r.record(entry, gavelv1.Phase_PHASE_MUTATE, &outcome, w.findings(), w.exceptionSteps())
	}
}

// mutate runs one entry, and reports whether it applied to the request.
func (r *run) mutate(ctx context.Context, entry *Entry) bool {
	var edited *rules.Object
	outcome := r.evaluateMutation(ctx, entry, func(ctx context.Context, request *rules.Request) (result rules.Result, err error) {
		edited, result, err = edit(ctx, entry.Rule, request)
		return result, err
	})
	if errors.Is(outcome.factErr, errAsked) {
		return false
	}
	before := r.request.Object
	if outcome.err != nil || outcome.factErr != nil || edited == nil {
		edited = before
	}
	whole := edited
	if edited != before && entry.keepsStored(r.request) {
		if edited, outcome.err = r.keepStored(ctx, entry, edited); outcome.err != nil {
			edited = before
		}
	}
	var findings []*gavelv1.Finding
	var steps []*gavelv1.ExceptionStep
	// The usual edit applies whole, and nobody asks what it is.
	if !outcome.isEmpty() || edited != before && (!entry.enforces() || len(entry.exceptions) > 0) {
		w := r.newWrite(entry, r.request, entry.findChanges, &outcome)
		w.excuseOldFailure(ctx)
		var undecided []*gavelv1.Finding
		edited, undecided = w.permittedEdit(ctx, edited)
		findings, steps = append(w.findings(), undecided...), w.exceptionSteps()
	}
	applies := !edited.SameAt(before)
	if applies {
		r.request, r.namespaceEdited = r.request.WithObject(edited), r.namespaceEdited || entry.Namespace != ""
	}
	r.objectUnknown = r.objectUnknown || entry.enforces() && slices.ContainsFunc(findings, (*gavelv1.Finding).GetUnknown)
	r.addEffects(entry, &rules.Result{AuditAnnotations: outcome.AuditAnnotations}, false)
	if step := r.record(entry, gavelv1.Phase_PHASE_MUTATE, &outcome, findings, steps); step != nil && !whole.SameAt(before) {
		if applies {
			step.Outcome, step.Detail = gavelv1.Step_OUTCOME_MUTATED, listPaths(jsonpatch.Diff(root(before), root(edited)))
		} else if len(findings) == 0 {
			step.Detail = "the update leaves alone " + listPaths(jsonpatch.Diff(root(before), root(whole)))
		}
		step.NotIdempotent = r.whyNotIdempotent(ctx, entry, whole)
	}
	return outcome.Skipped == ""
}

// tryEdit returns what the entry would make of another object in the request's place, or nil if it fails.
func (r *run) tryEdit(ctx context.Context, entry *Entry, object *rules.Object) (*rules.Object, evaluation) {
	edited := object
	outcome := r.evaluate(ctx, entry, r.request.WithObject(object), func(ctx context.Context, request *rules.Request) (result rules.Result, err error) {
		edited, result, err = edit(ctx, entry.Rule, request)
		return result, err
	})
	if outcome.err != nil || outcome.factErr != nil {
		return nil, outcome
	}
	return edited, outcome
}

// permittedEdit returns the part of an edit that applies. The rest, which the mode or an exception keeps
// from applying, becomes a finding. Undecided names a fact that might have spared the object more.
func (w *write) permittedEdit(ctx context.Context, edited *rules.Object) (_ *rules.Object, undecided []*gavelv1.Finding) {
	unedited := w.request.Object
	changes := jsonpatch.Diff(root(unedited), root(edited))
	if len(changes) == 0 {
		w.applyExceptions(ctx)
		return unedited, nil
	}
	finding := wouldMutate(changes)
	v := &violation{Finding: finding, out: w.entry.finding(finding, w.entry.Actions)}
	w.violations = append(w.violations, v)
	if w.applyExceptions(ctx); v.exception != nil {
		return unedited, nil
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
		return unedited, nil
	}
	return edited, v.undecided[:min(1, len(v.undecided))]
}

// findChanges gives what the entry's mutation would change as a finding, for the objects that the engine makes up.
func (e *Entry) findChanges(ctx context.Context, request *rules.Request) (rules.Result, error) {
	edited, result, err := edit(ctx, e.Rule, request)
	if edited != nil && !edited.SameAt(request.Object) {
		result.Findings = append(slices.Clip(result.Findings), rules.Finding{Code: codeWouldMutate})
	}
	return result, err
}

func edit(ctx context.Context, rule *rules.Rule, request *rules.Request) (*rules.Object, rules.Result, error) {
	edited, result, err := rule.Edit(ctx, request)
	switch {
	case err != nil || request.Object == nil:
		return nil, result, err
	case (*jsondoc.Document)(edited).Size() > gavelv1.MaxMessageBytes && root(edited).Size() > gavelv1.MaxMessageBytes:
		return nil, result, fmt.Errorf("the mutated object is larger than the limit of %d MiB", gavelv1.MaxMessageBytes>>20)
	default:
		return edited, result, nil
	}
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
