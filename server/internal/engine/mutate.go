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
	return r.evaluate(ctx, entry, r.request, call)
}

// recheck records only a failure: otherwise what the entry did in the first pass stands.
func (r *run) recheck(ctx context.Context, entry *Entry) {
	outcome := r.evaluateMutation(ctx, entry, entry.Rule.Recheck)
	if findings := entry.findings(&outcome); len(findings) > 0 && !errors.Is(outcome.factErr, errAsked) {
		excusing := r.exceptionsFor(ctx, entry)
		r.forget(entry)
		r.record(entry, gavelv1.Phase_PHASE_MUTATE, &outcome, excusing.excuse(entry, findings, r.request.Now), excusing)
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
	findings := entry.findings(&outcome)
	var excusing matchedExceptions
	if len(findings)+len(changes) > 0 {
		excusing = r.exceptionsFor(ctx, entry)
	}
	applies := len(changes) > 0 && entry.enforces() && excusing.longestFor(codeWouldMutate) == nil
	if applies {
		r.request = r.request.WithObject(edited)
	} else if len(changes) > 0 {
		findings = append(findings, entry.finding(wouldMutate(changes), entry.Actions))
	}
	findings = r.markUndecided(entry, excusing.undecided, excusing.excuse(entry, findings, r.request.Now))
	if i := slices.IndexFunc(excusing.undecided, func(u undecidedException) bool { return u.exception.covers(codeWouldMutate) }); applies && i >= 0 {
		findings = append(findings, excusing.undecided[i].finding(entry))
	}
	r.objectUnknown = r.objectUnknown || entry.enforces() && slices.ContainsFunc(findings, (*gavelv1.Finding).GetUnknown)
	r.addEffects(entry, &rules.Result{AuditAnnotations: outcome.AuditAnnotations}, false)
	if step := r.record(entry, gavelv1.Phase_PHASE_MUTATE, &outcome, findings, excusing); step != nil && applies {
		step.Outcome, step.Detail = gavelv1.Step_OUTCOME_MUTATED, listPaths(changes)
	}
	return outcome.Skipped == ""
}

// edit lets the rule change an untyped copy, since a typed one would drop the fields of a newer cluster.
func edit(ctx context.Context, rule *rules.Rule, request *rules.Request) (rules.Result, *rules.Object, error) {
	object := request.Object.Unstructured()
	result, err := rule.Mutate(ctx, request, object)
	// With no object, as in a DELETE, an API server refuses any patch.
	if err != nil || request.Object == nil {
		return result, nil, err
	}
	text, err := json.Marshal(object.Object)
	if err != nil {
		return result, nil, fmt.Errorf("encoding the mutated object: %w", err)
	}
	edited, err := rules.ParseObject(string(text))
	if err != nil {
		return result, nil, fmt.Errorf("the mutated object: %w", err)
	}
	return result, edited, nil
}

func wouldMutate(changes []jsonpatch.Operation) rules.Finding {
	return rules.Finding{Code: codeWouldMutate, Message: "would change " + listPaths(changes), Warning: true}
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
