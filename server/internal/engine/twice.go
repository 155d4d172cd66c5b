package engine

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// An explanation tells of mutations that cannot run twice. It asks for no more facts, as it must not change the decision.

// whyNotIdempotent runs an entry on its own output.
func (r *run) whyNotIdempotent(ctx context.Context, entry *Entry, output *rules.Object) string {
	defer r.facts.stopAsking()()
	again, outcome := r.engine.newRun(r.request, r.facts).tryEdit(ctx, entry, output)
	if outcome.err != nil {
		return "fails on its own output: " + outcome.err.Error()
	}
	if failed := slices.IndexFunc(outcome.Findings, func(finding rules.Finding) bool { return finding.Failed }); failed >= 0 {
		return "fails on its own output: " + outcome.Findings[failed].Message
	}
	if again == nil || again.SameAt(output) {
		return ""
	}
	return "changes its own output again, at " + listPaths(jsonpatch.Diff(root(output), root(again)))
}

// noteUnsettled runs all entries on what they made of a new object, since rules that are each idempotent need not be so together.
func (r *run) noteUnsettled(ctx context.Context, candidates []*Entry) {
	if r.request.Operation != admissionv1.Create || len(r.facts.needs) > 0 || r.denied() ||
		slices.ContainsFunc(r.decision.GetSteps(), func(step *gavelv1.Step) bool { return step.GetNotIdempotent() != "" }) {
		return
	}
	defer r.facts.stopAsking()()
	again := r.engine.newRun(r.request, r.facts)
	if again.mutateOnce(ctx, candidates); again.request.Object.SameAt(r.request.Object) {
		return
	}
	for _, second := range again.decision.GetSteps() {
		first := slices.IndexFunc(r.decision.GetSteps(), func(step *gavelv1.Step) bool {
			return step.GetRule() == second.GetRule() && step.GetBinding() == second.GetBinding()
		})
		if second.GetOutcome() == gavelv1.Step_OUTCOME_MUTATED && first >= 0 {
			r.decision.Steps[first].NotIdempotent = "changes the output of later rules again, at " + second.GetDetail() + ", so it may need a higher order"
			return
		}
	}
}
