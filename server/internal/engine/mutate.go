package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/jsonpatch"
)

// How many changed paths a WouldMutate finding lists.
const maxListedPaths = 5

// mutateAll runs the mutating entries, each on the last one's output, and writes one patch for all.
func (r *run) mutateAll(ctx context.Context, candidates []*Entry) error {
	received := r.request.Object
	defer func() { r.policyInput = nil }()
	var again []*Entry
	for _, entry := range candidates {
		if entry.Rule.Mutate != nil && ctx.Err() == nil && r.mutate(ctx, entry) && entry.Rule.Reinvoke {
			again = append(again, entry)
		}
	}
	if r.request.Object == received {
		return nil
	}
	r.policyInput = nil
	for _, entry := range again {
		if ctx.Err() == nil && !r.denied() {
			r.judged = slices.DeleteFunc(r.judged, func(first judged) bool { return first.entry == entry })
			r.mutate(ctx, entry)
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

// mutate runs one entry, and reports whether it applied to the request.
func (r *run) mutate(ctx context.Context, entry *Entry) bool {
	if entry.isPolicy() && r.policyInput == nil {
		r.policyInput = r.request
	}
	var edited *rules.Object
	r.facts.begin(entry.reads)
	outcome := r.attempt(ctx, entry, r.request, func(ctx context.Context, request *rules.Request) (result rules.Result, err error) {
		if entry.AllowExisting && onlyChangesFinalizers(request) {
			// Much of a stored object is immutable, so a patch could keep it from ever being deleted.
			return rules.Result{Skipped: "only finalizers change"}, nil
		}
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
	var covering coverage
	if len(findings)+len(changes) > 0 {
		covering = r.exceptionsFor(ctx, entry)
	}
	applies := len(changes) > 0 && entry.enforces() && covering.longestFor(codeWouldMutate) == nil
	if applies {
		r.request = r.request.WithObject(edited)
	} else if len(changes) > 0 {
		findings = append(findings, entry.finding(wouldMutate(changes), entry.Actions))
	}
	findings = covering.excuse(entry, findings, r.request.Now)
	r.objectUnknown = r.objectUnknown || slices.ContainsFunc(findings, (*gavelv1.Finding).GetUnknown)
	r.keepEffects(entry, &rules.Result{AuditAnnotations: outcome.AuditAnnotations}, false)
	if step := r.record(entry, gavelv1.Phase_PHASE_MUTATE, &outcome, findings, covering); step != nil && applies {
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
