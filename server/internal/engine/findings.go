package engine

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// The codes of the findings that the engine makes itself.
const (
	codeError       = "Error"
	codeMissingFact = "MissingFact"
	codeWouldMutate = "WouldMutate"
)

// Codes lists those of the engine's own findings that an exception can excuse, whatever the rule.
func Codes() []string { return []string{codeError, codeMissingFact, codeWouldMutate} }

// findings applies the entry's actions and failure policy. The rule's own findings come first, in order.
func (e *Entry) findings(outcome *evaluation) []*gavelv1.Finding {
	var findings []*gavelv1.Finding
	for _, finding := range outcome.Findings {
		findings = append(findings, e.finding(finding, e.Actions))
	}
	if outcome.err != nil {
		failure := e.finding(e.failure(outcome.err), e.ErrorActions)
		_, failure.Unknown = errors.AsType[conversionError](outcome.err)
		findings = append(findings, failure)
	}
	if outcome.factErr != nil {
		findings = append(findings, e.factFinding(outcome.factErr))
	}
	return findings
}

func (e *Entry) failure(err error) rules.Finding {
	return rules.Finding{Code: codeError, Message: err.Error(), Failed: true, Reason: e.ErrorReason}
}

func (e *Entry) factFinding(err error) *gavelv1.Finding {
	finding := e.finding(rules.Finding{Code: codeError, Message: err.Error(), Failed: true}, e.Actions)
	if unavailable, found := errors.AsType[*factError](err); found {
		switch unavailable.reason {
		case gavelv1.Unavailable_REASON_NOT_SUPPLIED:
			finding.Code, finding.Unknown = codeMissingFact, true
		case gavelv1.Unavailable_REASON_NOT_SYNCED:
			finding.Reason = string(metav1.StatusReasonTooManyRequests)
		default:
		}
	}
	return finding
}

func (e *Entry) finding(source rules.Finding, actions []gavelv1.Action) *gavelv1.Finding {
	finding := &gavelv1.Finding{
		Rule: e.Name, Binding: e.Binding, Label: e.Label, HelpUrl: e.HelpURL,
		Code: source.Code, Field: validText(source.Field), Message: validText(source.Message), Failed: source.Failed,
		Reason:  string(cmp.Or(source.Reason, metav1.StatusReasonForbidden)),
		Actions: slices.Clone(actions),
	}
	for _, evidence := range source.Evidence {
		finding.Evidence = append(finding.Evidence, &gavelv1.Evidence{Expression: validText(evidence.Expression), Value: validText(evidence.Value)})
	}
	if denial := slices.Index(actions, gavelv1.Action_ACTION_DENY); source.Warning && denial >= 0 {
		finding.Actions[denial] = gavelv1.Action_ACTION_WARN
	}
	if source.Failed && e.IgnoreFailure {
		finding.Actions, finding.Excuse = nil, gavelv1.Excuse_EXCUSE_FAILURE_IGNORED
	}
	return finding
}

// validText keeps a message cut in mid-character from making the whole response unencodable.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
