package webhook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Once all its warnings together pass maxAllWarningRunes, the API server cuts each to maxWarningRunes.
// It then drops, without a word, those that would start past that total.
const (
	maxWarningRunes    = 256
	maxAllWarningRunes = 4096
)

// respond words a decision for the API server.
func respond(admission *gavelv1.Admission, result gavel.Result) *admissionv1.AdmissionResponse {
	decision := result.Decision
	response := &admissionv1.AdmissionResponse{
		Allowed:          decision.GetAllowed(),
		Warnings:         warnings(decision),
		AuditAnnotations: auditAnnotations(admission, result),
	}
	if !response.Allowed {
		response.Result = denial(admission, decision)
	}
	return response
}

func findingsThat(action gavelv1.Action, decision *gavelv1.Decision) (findings []*gavelv1.Finding) {
	for _, finding := range decision.GetFindings() {
		if slices.Contains(finding.GetActions(), action) {
			findings = append(findings, finding)
		}
	}
	return findings
}

// describe gives "rule: field: message (help)" on one line. A label takes the place of "rule:".
func describe(finding *gavelv1.Finding, field string) string {
	line := cmp.Or(finding.GetLabel(), finding.GetRule()+":") + " "
	if field != "" {
		line += field + ": "
	}
	line += finding.GetMessage()
	if help := finding.GetHelpUrl(); help != "" {
		line += " (" + help + ")"
	}
	return plaintext.Line(line)
}

// denial gives each violation twice: kubectl shows only the causes of an Invalid status, and only
// the message of any other. The id comes last, since lists of Events show only a message's first line.
func denial(admission *gavelv1.Admission, decision *gavelv1.Decision) *metav1.Status {
	violations := findingsThat(gavelv1.Action_ACTION_DENY, decision)
	id := "(decision " + decision.GetId() + ")"
	var message strings.Builder
	causes := make([]metav1.StatusCause, len(violations))
	for i, violation := range violations {
		message.WriteString(describe(violation, violation.GetField()) + "\n  ")
		causes[i] = metav1.StatusCause{
			Type:    metav1.CauseType(violation.GetCode()),
			Field:   plaintext.Line(violation.GetField()),
			Message: describe(violation, "") + " " + id,
		}
	}
	status := newStatus(reasonOf(violations), message.String()+labelledRules(violations)+id)
	status.Details.Kind, status.Details.Name = admission.GetTarget().GetKind().GetKind(), admission.GetName()
	status.Details.Causes = causes
	return status
}

// labelledRules gives the names that labels stand for, which an Exception needs.
func labelledRules(violations []*gavelv1.Finding) string {
	names := sets.New[string]()
	for _, violation := range violations {
		if violation.GetLabel() != "" {
			names.Insert(violation.GetRule())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return plaintext.Line("(by " + strings.Join(sets.List(names), ", ") + ") ")
}

// reasonOf invites a retry only if no violation would outlast it.
func reasonOf(violations []*gavelv1.Finding) metav1.StatusReason {
	reason := metav1.StatusReasonForbidden
	for _, violation := range violations {
		if reason = metav1.StatusReason(violation.GetReason()); reason != metav1.StatusReasonTooManyRequests {
			break
		}
	}
	return reason
}

// warnings cuts only what the API server would, and says that it has.
func warnings(decision *gavelv1.Decision) (lines []string) {
	total, seen := 0, sets.New[string]()
	for _, finding := range findingsThat(gavelv1.Action_ACTION_WARN, decision) {
		if line := describe(finding, finding.GetField()); !seen.Has(line) {
			seen.Insert(line)
			lines, total = append(lines, line), total+utf8.RuneCountInString(line)
		}
	}
	if total <= maxAllWarningRunes {
		return lines
	}
	room := maxAllWarningRunes
	for i := range lines {
		if utf8.RuneCountInString(lines[i]) > maxWarningRunes {
			lines[i] = fmt.Sprintf("%.*s...", maxWarningRunes-len("..."), lines[i])
		}
		if room -= utf8.RuneCountInString(lines[i]); room <= 0 && i < len(lines)-1 {
			return append(lines[:i], fmt.Sprintf("and %d more warnings (decision %s)", len(lines)-i, decision.GetId()))
		}
	}
	return lines
}

// auditedFinding is an entry of the audit annotation "findings".
type auditedFinding struct {
	Rule    string `json:"rule"`
	Binding string `json:"binding,omitempty"`
	Code    string `json:"code,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// auditAnnotations uses fixed keys, since the API server drops a key with a slash or of 64 characters.
func auditAnnotations(admission *gavelv1.Admission, result gavel.Result) map[string]string {
	annotations := map[string]string{"decision": result.Decision.GetId(), "revision": result.Revision}
	var audited []auditedFinding
	for _, f := range findingsThat(gavelv1.Action_ACTION_AUDIT, result.Decision) {
		audited = append(audited, auditedFinding{f.GetRule(), f.GetBinding(), f.GetCode(), f.GetField(), f.GetMessage()})
	}
	if len(audited) > 0 {
		// An audit log has annotations even at the level that keeps Secrets' bodies out of it.
		redact.For(admission, result.Facts, nil).ScrubEach(func(edit func(string) string) {
			for i := range audited {
				audited[i].Message = edit(audited[i].Message)
			}
		})
		text, _ := json.Marshal(audited) // Strings always encode.
		annotations["findings"] = string(text)
	}
	if fromRules := result.Decision.GetAuditAnnotations(); len(fromRules) > 0 {
		text, _ := json.Marshal(fromRules)
		annotations["annotations"] = string(text)
	}
	return annotations
}
