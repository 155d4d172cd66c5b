package replay

import (
	"slices"

	"github.com/gavel-policy/gavel/clients/cli/internal/objectdiff"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Change is a way in which a request comes out differently, or may.
type Change string

// The changes, by the names that --fail-on takes.
const (
	Denied  Change = "denied"
	Allowed Change = "allowed"
	Patched Change = "patched"
	Warned  Change = "warned"
	Unknown Change = "unknown"
)

// Changes are in the order of a report.
var Changes = []Change{Denied, Allowed, Patched, Warned, Unknown}

// noRule stands for the rule in a difference that cannot be put down to one.
const noRule = "(no rule)"

type difference struct {
	change Change
	rule   string
	// describe words it, which is worth doing only for the first of a workload.
	describe func() (detail string, diff []string)
}

// differences gives nothing for a record that comes out as it did.
func (r *Replayer) differences(entry *traffic.Entry, about *subject, again *rerun) (found []difference) {
	was, now := entry.Decision, again.decision
	byFindings := func(change Change, decision *gavelv1.Decision, counts func(*gavelv1.Finding) bool) {
		for i, finding := range decision.GetFindings() {
			rule := finding.GetRule()
			if !counts(finding) || slices.ContainsFunc(found, func(d difference) bool { return d.change == change && d.rule == rule }) {
				continue
			}
			found = append(found, difference{change, rule, func() (string, []string) {
				shown := report.FindingsOf(decision)[i]
				shown.HelpURL = ""
				return r.shown(entry, about, again, report.Result{Findings: []report.Finding{shown}}).Findings[0].Detail(), nil
			}})
		}
	}
	switch verdict := report.VerdictOf(now); {
	case verdict == report.Unknown:
		byFindings(Unknown, now, (*gavelv1.Finding).GetUnknown)
	case verdict == report.Deny && report.VerdictOf(was) == report.Deny:
		return nil
	case verdict == report.Deny:
		byFindings(Denied, now, func(finding *gavelv1.Finding) bool { return severity.Of(finding) == severity.Deny })
	case !was.GetAllowed():
		byFindings(Allowed, was, severity.Denies)
	default:
		found = r.patchDifferences(entry, about, again)
		byFindings(Warned, now, func(finding *gavelv1.Finding) bool { return warns(finding) && !hasWarning(was, finding) })
		return found
	}
	if len(found) == 0 {
		// Only a record that was edited has a verdict that no finding accounts for.
		return []difference{{Unknown, noRule, func() (string, []string) { return "the verdict has no finding behind it", nil }}}
	}
	return found
}

func warns(finding *gavelv1.Finding) bool {
	return slices.Contains(finding.GetActions(), gavelv1.Action_ACTION_WARN)
}

// hasWarning overlooks the message, since a reworded warning is not a new one.
func hasWarning(decision *gavelv1.Decision, wanted *gavelv1.Finding) bool {
	return slices.ContainsFunc(decision.GetFindings(), func(finding *gavelv1.Finding) bool {
		return warns(finding) && finding.GetRule() == wanted.GetRule() && finding.GetCode() == wanted.GetCode() && finding.GetField() == wanted.GetField()
	})
}

func (r *Replayer) patchDifferences(entry *traffic.Entry, about *subject, again *rerun) (found []difference) {
	recorded, proposed := divergingObjects(entry, again)
	if proposed == nil {
		return nil
	}
	for _, rule := range r.mutatorsToBlame(entry, again) {
		found = append(found, difference{Patched, rule, func() (string, []string) {
			shown := r.shown(entry, about, again, report.Result{Original: recorded, Object: proposed})
			return "", objectdiff.Lines(shown.Original, shown.Object)
		}})
	}
	return found
}

// mutatorsToBlame names the rules behind a different patch, which does not say who wrote which part.
func (r *Replayer) mutatorsToBlame(entry *traffic.Entry, again *rerun) []string {
	var mutating, blamed []string
	for _, step := range again.decision.GetSteps() {
		if step.GetOutcome() == gavelv1.Step_OUTCOME_MUTATED && !slices.Contains(mutating, step.GetRule()) {
			mutating = append(mutating, step.GetRule())
		}
	}
	for _, name := range r.changedMutators(entry) {
		mayHaveMutated := false
		for _, rule := range entry.Rules {
			mayHaveMutated = mayHaveMutated || rule.Mutates && rule.Name == name && entry.Decision.GetJsonPatch() != ""
		}
		if mayHaveMutated || slices.Contains(mutating, name) {
			blamed = append(blamed, name)
		}
	}
	switch {
	case blamed != nil:
		return blamed
	case mutating != nil:
		return mutating
	default:
		return []string{noRule}
	}
}

// shown completes a result and redacts it: audit logs, state files and params hold credentials.
func (r *Replayer) shown(entry *traffic.Entry, about *subject, again *rerun, result report.Result) *report.Result {
	result.APIVersion, result.Kind, result.Namespace = about.apiVersion, about.kind, about.namespace
	if result.Name = about.name; result.Name == "" {
		result.Name = about.object.Get("metadata", "generateName").Text()
	}
	result.Redact(redact.For(entry.Admission, again.facts, r.secrets))
	return &result
}
