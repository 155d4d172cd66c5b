package replay

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/expiry"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	phaseBoth     = gavelv1.Phase_PHASE_UNSPECIFIED
	phaseMutate   = gavelv1.Phase_PHASE_MUTATE
	phaseValidate = gavelv1.Phase_PHASE_VALIDATE
)

// input is a record as it is to be run.
type input struct {
	entry *traffic.Entry
	about *subject
	phase gavelv1.Phase
	// admission is the entry's, unless the proposed mutations would have changed its object.
	admission *gavelv1.Admission
	// otherPhaseFacts are from the request's other phase.
	otherPhaseFacts []record.Fact
	explain         bool
}

// rerun is what came of running an input.
type rerun struct {
	// decision says nothing that rests on what the log lacks: such findings are unknown.
	decision *gavelv1.Decision
	facts    []*gavelv1.Fact
	// objectUnknown says that mutation could not be followed, so that no verdict is certain.
	objectUnknown bool
}

func unknownFinding(rule, why string) *gavelv1.Finding {
	return &gavelv1.Finding{Rule: rule, Code: "NotRecorded", Message: why, Failed: true, Unknown: true}
}

// cannotRun is the outcome for a record of which nothing can be said.
func cannotRun(why string, rules ...string) *rerun {
	decision := &gavelv1.Decision{Verdict: gavelv1.Verdict_VERDICT_UNKNOWN}
	for _, rule := range rules {
		decision.Findings = append(decision.Findings, unknownFinding(rule, why))
	}
	return &rerun{decision: decision, objectUnknown: true}
}

func (r *Replayer) run(ctx context.Context, t input) *rerun {
	// The cluster may have changed between the phases, so the other one answers only what this record does not.
	borrowed := slices.DeleteFunc(slices.Clone(t.otherPhaseFacts), func(other record.Fact) bool {
		return slices.ContainsFunc(t.entry.Facts, func(own record.Fact) bool { return proto.Equal(own.GetQuery(), other.GetQuery()) })
	})
	source := &recordedFacts{set: r.set, recorded: slices.Concat(t.entry.Facts, borrowed), state: r.State}
	request := &gavelv1.DecideRequest{
		Admission: t.admission, Phase: t.phase, Facts: source.usable(), Now: timestamppb.New(cmp.Or(r.Now, t.entry.Time)),
		Explain: t.explain || whyIncomplete(t.entry) != "" || t.entry.Lost(record.PartFacts),
	}
	client := gavel.NewClient(r.Decider, source)
	result, err := client.Decide(ctx, request)
	// Steps cost time, so they are asked for only when something has to be traced to its rule.
	if err == nil && !request.GetExplain() && (len(source.missed) > 0 || result.Decision.GetJsonPatch() != t.entry.Decision.GetJsonPatch()) {
		request.Explain = true
		result, err = client.Decide(ctx, request)
	}
	if err != nil {
		return cannotRun(status.Convert(err).Message(), noRule)
	}
	again := &rerun{decision: result.Decision, facts: result.Facts}
	if request.GetExplain() {
		r.replaceUnreliableFindings(t, source, again)
	}
	return again
}

// whyIncomplete says why the entry's objects are not those that were judged, or "" if they are.
func whyIncomplete(entry *traffic.Entry) string {
	if entry.Lost(record.PartObject, record.PartOldObject, record.PartPatch) {
		return "the object is redacted in the log"
	}
	return entry.Incomplete
}

// replaceUnreliableFindings drops what the rules made of placeholders and missing facts. A rule that is
// as it was gets its recorded findings, and any other an unknown one.
func (r *Replayer) replaceUnreliableFindings(t input, source *recordedFacts, again *rerun) {
	decision, recorded := again.decision, t.entry.Decision
	for _, step := range decision.GetSteps() {
		why, rule := whyUnreliable(t, source, step, decision), step.GetRule()
		readFromState := t.entry.Lost(record.PartFacts) && readBy(step, source.replaced) != nil
		var findings []*gavelv1.Finding
		switch {
		case why == "" && !readFromState:
			continue
		case r.isAsRecorded(t, step, decision):
			findings = slices.DeleteFunc(slices.Clone(recorded.GetFindings()), func(finding *gavelv1.Finding) bool { return finding.GetRule() != rule })
			step.Outcome, step.Detail = gavelv1.Step_OUTCOME_PASSED, "taken from the record, since values are redacted"
			if len(findings) > 0 {
				step.Outcome = gavelv1.Step_OUTCOME_VIOLATED
			}
			if step.GetPhase() == phaseMutate {
				decision.JsonPatch = recorded.GetJsonPatch()
			}
		case why == "":
			continue
		default:
			findings = []*gavelv1.Finding{unknownFinding(rule, why)}
			step.Outcome, step.Detail = gavelv1.Step_OUTCOME_FAILED, why
			again.objectUnknown = again.objectUnknown || step.GetPhase() == phaseMutate
		}
		others := slices.DeleteFunc(decision.GetFindings(), func(finding *gavelv1.Finding) bool { return finding.GetRule() == rule })
		decision.Findings = slices.Concat(others, findings)
	}
	decision.Verdict = severity.Gravest(decision.GetFindings(), severity.Of).Verdict()
	if again.objectUnknown {
		decision.Verdict = gavelv1.Verdict_VERDICT_UNKNOWN
	}
	decision.Allowed = decision.GetVerdict() == gavelv1.Verdict_VERDICT_ALLOW
}

// whyUnreliable says why a step may have gone otherwise on the real request, or "" if it cannot have.
func whyUnreliable(t input, source *recordedFacts, step *gavelv1.Step, decision *gavelv1.Decision) string {
	if incomplete := whyIncomplete(t.entry); incomplete != "" && dependsOnObjects(t, step) {
		return incomplete
	}
	// The engine marks a rule that lacked a fact, but not one whose exception did.
	affectsResult := step.GetOutcome() == gavelv1.Step_OUTCOME_MUTATED || slices.ContainsFunc(decision.GetFindings(), func(finding *gavelv1.Finding) bool {
		return finding.GetRule() == step.GetRule() && (finding.GetUnknown() || finding.GetExcuse() == gavelv1.Excuse_EXCUSE_UNSPECIFIED && finding.GetCode() != expiry.Code)
	})
	if missed := readBy(step, source.missed); missed != nil && affectsResult {
		return "needs " + report.DescribeQuery(missed.GetQuery()) + ": " + missed.GetUnavailable().GetDetail()
	}
	return ""
}

func dependsOnObjects(t input, step *gavelv1.Step) bool {
	labelsUnknown := t.entry.Incomplete != "" || t.entry.Lost(record.PartLabels)
	switch step.GetMismatch() {
	case gavelv1.Step_MISMATCH_RESOURCE:
		return false
	case gavelv1.Step_MISMATCH_OBJECT_SELECTOR:
		return labelsUnknown
	case gavelv1.Step_MISMATCH_NAMESPACE_SELECTOR:
		return labelsUnknown && t.about.isNamespace()
	default:
		return true
	}
}

// isAsRecorded reports whether a step has the same rule and the same input as one that was recorded.
func (r *Replayer) isAsRecorded(t input, step *gavelv1.Step, decision *gavelv1.Decision) bool {
	entry := t.entry
	if len(entry.Redacted) == 0 || !r.Now.IsZero() || t.admission != entry.Admission || entry.Phase != phaseBoth && entry.Phase != step.GetPhase() {
		return false
	}
	if step.GetPhase() == phaseMutate {
		// Each mutation sees the last one's output, and a denial of a placeholder may have cut the run short.
		validated := slices.ContainsFunc(decision.GetSteps(), func(later *gavelv1.Step) bool { return later.GetPhase() == phaseValidate })
		complete := validated || !entry.Decision.GetAllowed() || t.phase == phaseMutate || !record.AnyRuleCovers(r.set, phaseValidate, t.admission)
		return complete && len(r.changedMutators(entry)) == 0
	}
	proposed := record.RulesCovering(r.set, phaseValidate, t.admission)
	at := slices.IndexFunc(proposed, func(rule record.Rule) bool { return rule.Name == step.GetRule() })
	return at >= 0 && has(entry.Rules, proposed[at]) && decision.GetJsonPatch() == entry.Decision.GetJsonPatch()
}

func has(rules []record.Rule, wanted record.Rule) bool {
	return slices.ContainsFunc(rules, func(rule record.Rule) bool { return rule.Digest == wanted.Digest && rule.Mutates == wanted.Mutates })
}

// changedMutators names the mutating rules that cover the request and are new, changed or gone.
// At another time than the recorded one, any of them may act otherwise.
func (r *Replayer) changedMutators(entry *traffic.Entry) (names []string) {
	proposed := record.RulesCovering(r.set, phaseMutate, entry.Admission)
	for _, rule := range slices.Concat(entry.Rules, proposed) {
		if rule.Mutates && (!r.Now.IsZero() || !has(entry.Rules, rule) || !has(proposed, rule)) {
			names = append(names, rule.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
