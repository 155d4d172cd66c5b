package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// evaluation is what came of running one entry, before modes and exceptions.
type evaluation struct {
	rules.Result
	// err is the rule's own failure. factErr, a failure to get a fact, replaces all that the rule returned.
	err, factErr error
}

func (e *evaluation) isEmpty() bool {
	return e.err == nil && e.factErr == nil && len(e.Findings)+len(e.Charges)+len(e.Claims)+len(e.AuditAnnotations) == 0
}

type ruleFunc = func(context.Context, *rules.Request) (rules.Result, error)

// judge validates or measures the request by one entry.
func (r *run) judge(ctx context.Context, entry *Entry, phase gavelv1.Phase) {
	call := entry.Rule.Validate
	if r.measuring {
		call = entry.Rule.Meter
	}
	r.facts.begin(entry.reads, entry.Namespace)
	outcome := r.evaluate(ctx, entry, r.request, call)
	if outcome.isEmpty() && !r.request.Explain {
		r.record(entry, phase, &outcome, nil, nil)
		return
	}
	if errors.Is(outcome.factErr, errAsked) {
		return
	}
	if !entry.mayExcuse(r.request) {
		r.addEffects(entry, &outcome.Result, entry.enforces())
		r.record(entry, phase, &outcome, entry.findings(&outcome), nil)
		return
	}
	w := r.newWrite(entry, r.request, call, &outcome)
	if entry.AllowExisting {
		w.excuseExisting(ctx)
	}
	atStake := len(w.violations)+len(outcome.Charges)+len(outcome.Claims) > 0
	var steps []*gavelv1.ExceptionStep
	if !r.measuring && (atStake || r.request.Explain && outcome.Skipped == "") {
		w.applyExceptions(ctx)
		w.excusePodsOfOldWorkloads(ctx)
		steps = w.exceptionSteps()
	}
	findings := w.findings()
	if entry.AllowExisting {
		findings = w.refuseHarmfulRollout(ctx, findings)
	}
	r.addEffects(entry, &outcome.Result, entry.enforces() && !w.waivesLimits())
	r.record(entry, phase, &outcome, findings, steps)
}

// evaluate matches the entry and calls its rule.
func (r *run) evaluate(ctx context.Context, entry *Entry, request *rules.Request, call ruleFunc) (outcome evaluation) {
	defer r.finish(&outcome)
	if entry.NamesDeleted {
		request = withName(request)
	}
	if outcome.Skipped, outcome.err = r.whySkipped(ctx, entry, request); outcome.Skipped != "" || outcome.err != nil {
		return outcome
	}
	return r.invoke(ctx, entry, request, call)
}

// finish makes a panic that rule's failure alone, and a fact that it could not have its whole outcome.
func (r *run) finish(outcome *evaluation) {
	if panicked := recover(); panicked != nil {
		*outcome = evaluation{err: fmt.Errorf("the rule panicked: %v", panicked)}
	}
	if factErr := r.facts.takeErr(); factErr != nil {
		*outcome = evaluation{factErr: factErr}
	}
}

// invoke calls the rule, whether or not the entry matches.
func (r *run) invoke(ctx context.Context, entry *Entry, request *rules.Request, call ruleFunc) (outcome evaluation) {
	defer r.finish(&outcome)
	if r.tracer != nil {
		var span trace.Span
		ctx, span = r.tracer.Start(ctx, "rule "+entry.Name, trace.WithAttributes(attribute.String("gavel.rule", entry.Name)))
		defer span.End()
	}
	if entry.Namespace == "" {
		outcome.Result, outcome.err = call(ctx, request)
	} else {
		outcome.Result, outcome.err = withinShare(ctx, request, call)
		outcome.Charges, outcome.Claims = nil, nil // The ledger is the whole cluster's.
	}
	if outcome.err == nil && entry.Rule.Meter == nil && len(outcome.Charges)+len(outcome.Claims) > 0 {
		return evaluation{err: errors.New("the rule returned charges or claims, but has no meter to recount them")}
	}
	return outcome
}

func (r *run) addEffects(entry *Entry, result *rules.Result, enforced bool) {
	for _, charge := range result.Charges {
		r.decision.Charges = append(r.decision.Charges, wire.Charge(entry.Name, charge, enforced))
	}
	for _, claim := range result.Claims {
		r.decision.Claims = append(r.decision.Claims, wire.Claim(entry.Name, claim, enforced))
	}
	for key, value := range result.AuditAnnotations {
		r.annotate(entry.Name+"/"+key, value)
	}
}

// annotate joins the different values that a policy's bindings give one key.
func (r *run) annotate(key, value string) {
	if r.decision.AuditAnnotations == nil {
		r.decision.AuditAnnotations = map[string]string{}
	}
	earlier, taken := r.decision.GetAuditAnnotations()[key]
	switch {
	case !taken:
		r.decision.AuditAnnotations[key] = value
	case earlier != value && !slices.Contains(strings.Split(earlier, ", "), value):
		r.decision.AuditAnnotations[key] = earlier + ", " + value
	}
}

// record keeps the entry's findings and, when asked to explain, its step.
func (r *run) record(entry *Entry, phase gavelv1.Phase, outcome *evaluation, findings []*gavelv1.Finding, exceptions []*gavelv1.ExceptionStep) *gavelv1.Step {
	if outcome.Skipped == "" || len(findings) > 0 {
		r.judged = append(r.judged, judged{entry, findings})
	}
	if !r.request.Explain || entry.Passive && len(findings) == 0 {
		return nil
	}
	step := &gavelv1.Step{
		Rule: entry.Name, Binding: entry.Binding, Phase: phase,
		Outcome: gavelv1.Step_OUTCOME_PASSED, Read: r.facts.read, Exceptions: exceptions,
	}
	switch {
	case slices.ContainsFunc(findings, (*gavelv1.Finding).GetFailed):
		step.Outcome = gavelv1.Step_OUTCOME_FAILED
	case len(findings) > 0:
		step.Outcome = gavelv1.Step_OUTCOME_VIOLATED
	case outcome.Skipped != "":
		step.Outcome, step.Detail, step.Mismatch = gavelv1.Step_OUTCOME_SKIPPED, outcome.Skipped, mismatches[outcome.Skipped]
	}
	r.decision.Steps = append(r.decision.Steps, step)
	return step
}
