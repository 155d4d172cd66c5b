package report

import (
	"fmt"
	"strings"

	"github.com/gavel-policy/gavel/internal/kube/severity"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Action is what a finding does to a request.
type Action string

// An excused finding has none of these.
const (
	ActionDeny  Action = "deny"
	ActionWarn  Action = "warn"
	ActionAudit Action = "audit"
)

// Finding is one thing that a rule said about an object.
type Finding struct {
	Rule    string   `json:"rule"`
	Code    string   `json:"code"`
	Field   string   `json:"field"`
	Message string   `json:"message"`
	Actions []Action `json:"actions"`
	// Failed says that the rule could not run, and Unknown that this was for want of a fact.
	Failed    bool       `json:"failed,omitzero"`
	Unknown   bool       `json:"unknown,omitzero"`
	Excuse    string     `json:"excuse,omitempty"`
	Exception string     `json:"exception,omitempty"`
	Binding   string     `json:"binding,omitempty"`
	HelpURL   string     `json:"helpURL,omitempty"`
	Evidence  []Evidence `json:"evidence,omitempty"`
	// Line is where the file has the field, or else the nearest thing that holds it.
	Line int `json:"line,omitzero"`
	// Via is set when the finding is about objects that the result's object controls.
	Via *Dependents `json:"via,omitempty"`
	// Reads are set only for an audit that is to be published.
	Reads []Read `json:"-"`

	plainField, plainMessage string
}

// Evidence is the value of one part of a failed expression.
type Evidence struct {
	Expression string `json:"expression"`
	Value      string `json:"value"`
}

// Dependents are a controller's objects that share a finding. Kind and Name are those of the first.
type Dependents struct {
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// VerdictOf returns a decision's verdict. Anything unforeseen is Unknown, never Allow.
func VerdictOf(decision *gavelv1.Decision) Verdict { return verdictNamed(decision.GetVerdict()) }

// VerdictFrom draws a verdict from findings that were gathered or filtered after their decisions.
func VerdictFrom(findings []Finding) Verdict {
	return verdictNamed(severity.Gravest(findings, func(finding Finding) severity.Level { return finding.Severity() }).Verdict())
}

func verdictNamed(verdict gavelv1.Verdict) Verdict {
	switch verdict {
	case gavelv1.Verdict_VERDICT_ALLOW:
		return Allow
	case gavelv1.Verdict_VERDICT_DENY:
		return Deny
	default:
		return Unknown
	}
}

// FindingsOf returns a decision's findings.
func FindingsOf(decision *gavelv1.Decision) []Finding {
	findings := make([]Finding, len(decision.GetFindings()))
	for i, found := range decision.GetFindings() {
		findings[i] = findingOf(found)
	}
	return findings
}

func findingOf(found *gavelv1.Finding) Finding {
	finding := Finding{
		Rule: found.GetRule(), Code: found.GetCode(), Field: found.GetField(), Message: found.GetMessage(),
		Actions: []Action{}, Failed: found.GetFailed(), Unknown: found.GetUnknown(),
		Exception: found.GetException(), Binding: found.GetBinding(), HelpURL: found.GetHelpUrl(),
	}
	for _, action := range found.GetActions() {
		finding.Actions = append(finding.Actions, Action(word(action, "ACTION_")))
	}
	if excuse := found.GetExcuse(); excuse != gavelv1.Excuse_EXCUSE_UNSPECIFIED {
		finding.Excuse = word(excuse, "EXCUSE_")
	}
	for _, evidence := range found.GetEvidence() {
		finding.Evidence = append(finding.Evidence, Evidence{evidence.GetExpression(), evidence.GetValue()})
	}
	return finding
}

// word turns an enum value such as EXCUSE_FAILURE_IGNORED into "failure-ignored".
func word(value fmt.Stringer, prefix string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(value.String(), prefix)), "_", "-")
}

// Severity returns the gravest thing that the finding does.
func (f *Finding) Severity() severity.Level {
	if f.Unknown {
		return severity.Unknown
	}
	return severity.Gravest(f.Actions, func(action Action) severity.Level { return severity.Level(action) })
}

// String words the finding as "rule: field: message", with whatever else its reader needs.
func (f *Finding) String() string { return f.Rule + ": " + f.Detail() }

// Detail is String without the rule.
func (f *Finding) Detail() string {
	text := f.Message
	if f.Field != "" {
		text = f.Field + ": " + text
	}
	if remarks := f.Remarks(); remarks != "" {
		text += " (" + remarks + ")"
	}
	if f.HelpURL != "" {
		text += " (" + f.HelpURL + ")"
	}
	return text
}

// Remarks says where the finding was made and why it is excused, if there is anything to say.
func (f *Finding) Remarks() string {
	var remarks []string
	switch {
	case f.Via == nil:
	case f.Via.Count > 1:
		remarks = append(remarks, fmt.Sprintf("in %s %s and %d more", f.Via.Kind, f.Via.Name, f.Via.Count-1))
	default:
		remarks = append(remarks, fmt.Sprintf("in %s %s", f.Via.Kind, f.Via.Name))
	}
	if f.Failed && !f.Unknown {
		remarks = append(remarks, "the rule could not run")
	}
	switch {
	case f.Exception != "":
		remarks = append(remarks, "exception "+f.Exception)
	case f.Excuse != "":
		remarks = append(remarks, strings.ReplaceAll(f.Excuse, "-", " "))
	}
	return strings.Join(remarks, "; ")
}
