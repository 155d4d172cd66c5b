package policytest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/clients/cli/internal/objectdiff"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// unknownRules names the tested and the expected rules that the policy set lacks.
func (e *Expectation) unknownRules(tested, known []string) (lines []string) {
	named := slices.Clone(tested)
	for _, finding := range e.Findings {
		named = append(named, finding.Rule)
	}
	for _, rule := range named {
		if !slices.Contains(known, rule) {
			lines = append(lines, fmt.Sprintf("unknown rule %q%s", rule, suggest.Hint(rule, known)))
		}
	}
	return lines
}

// keepOnly takes other rules' findings out of a result. If one of those kept the tested rules from running, it says so.
func keepOnly(tested []string, result *report.Result, validated bool) (lines []string) {
	isOther := func(finding report.Finding) bool { return !slices.Contains(tested, finding.Rule) }
	all := result.Findings
	if !slices.ContainsFunc(all, isOther) {
		return nil
	}
	result.Findings = slices.DeleteFunc(slices.Clone(all), isOther)
	if result.Verdict = report.VerdictFrom(result.Findings); validated || result.Verdict != report.Allow {
		return nil
	}
	lines = []string{"another rule ended the write before it was validated:"}
	for _, finding := range all {
		lines = append(lines, "+ "+describe(&finding))
	}
	return lines
}

// compare returns how a result differs, apart from the expected object, as headings and lines of a diff.
func (e *Expectation) compare(result *report.Result) (lines []string) {
	switch {
	case e.Verdict != "" && e.Verdict != result.Verdict:
		lines = append(lines, fmt.Sprintf("verdict: expected %s, got %s", e.Verdict, result.Verdict))
	case e.Verdict == "" && e.Findings == nil && result.Verdict != report.Allow:
		lines = append(lines, fmt.Sprintf("verdict: got %s; if that is meant, expect it", result.Verdict))
	case e.Findings == nil && result.Verdict == report.Deny && !slices.ContainsFunc(result.Findings, isViolation):
		lines = append(lines, "verdict: denied only because a rule could not run; if that is meant, expect its finding with failed: true")
	}
	if e.Findings != nil {
		lines = append(lines, compareFindings(e.Findings, result.Findings)...)
	} else if len(lines) > 0 {
		for _, finding := range result.Findings {
			lines = append(lines, "+ "+describe(&finding))
		}
	}
	switch changed := result.Object != nil; {
	case e.Changed == nil || *e.Changed == changed:
	case changed:
		lines = append(append(lines, "object: expected no change"), objectdiff.Lines(result.Original, result.Object)...)
	default:
		lines = append(lines, "object: expected a change, but no rule made one")
	}
	return lines
}

func isViolation(finding report.Finding) bool {
	return finding.Severity() == severity.Deny && !finding.Failed
}

func compareObjects(expected []byte, got *simulator.Outcome) []string {
	if len(objectdiff.Lines(expected, got.Final)) == 0 {
		return nil
	}
	lines := objectdiff.Lines(got.Redactor.Pair(expected, got.Final, got.Kind))
	if len(lines) == 0 {
		lines = []string{"  they differ only in redacted values"}
	}
	return append([]string{"object (- expected, + got):"}, lines...)
}

func compareFindings(expected []ExpectedFinding, got []report.Finding) (lines []string) {
	pairs := pairing{expected: expected, got: got, takenBy: map[int]int{}}
	for i := range expected {
		if !pairs.place(i, map[int]bool{}) {
			lines = append(lines, "- "+expected[i].String())
		}
	}
	// Where one is missing, an excused finding is likely the reason.
	showExcused := len(lines) > 0
	for i := range got {
		if _, taken := pairs.takenBy[i]; !taken && (showExcused || got[i].Severity() != severity.Excused) {
			lines = append(lines, "+ "+describe(&got[i]))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return append([]string{"findings (- expected, + got):"}, lines...)
}

// pairing gives each expected finding a finding of its own. Taking the first that matches would
// let a loose entry use up the only finding that fits a precise one.
type pairing struct {
	expected []ExpectedFinding
	got      []report.Finding
	takenBy  map[int]int
}

func (p *pairing) place(expected int, tried map[int]bool) bool {
	for i := range p.got {
		if tried[i] || !p.expected[expected].matches(&p.got[i]) {
			continue
		}
		tried[i] = true
		if holder, taken := p.takenBy[i]; !taken || p.place(holder, tried) {
			p.takenBy[i] = expected
			return true
		}
	}
	return false
}

func (e *ExpectedFinding) matches(finding *report.Finding) bool {
	sameActions := finding.Severity() != severity.Excused
	if e.Actions != nil {
		sameActions = slices.Equal(slices.Sorted(slices.Values(e.Actions)), slices.Sorted(slices.Values(finding.Actions)))
	}
	plain := finding.Unredacted()
	return sameActions && e.Rule == finding.Rule && e.Failed == finding.Failed &&
		(e.Code == "" || e.Code == finding.Code) && (e.Field == "" || e.Field == finding.Field || e.Field == plain.Field) &&
		(strings.Contains(finding.Message, e.Message) || strings.Contains(plain.Message, e.Message))
}

// String is the entry in YAML, so that what a case got can be pasted into it.
func (e *ExpectedFinding) String() string {
	text := "{rule: " + e.Rule
	for _, part := range [][2]string{{"code", e.Code}, {"field", e.Field}, {"message", e.Message}} {
		if part[1] != "" {
			text += fmt.Sprintf(", %s: %q", part[0], part[1])
		}
	}
	if e.Actions != nil {
		text += ", actions: " + strings.ReplaceAll(fmt.Sprint(e.Actions), " ", ", ")
	}
	if e.Failed {
		text += ", failed: true"
	}
	return text + "}"
}

func describe(finding *report.Finding) string {
	return (&ExpectedFinding{finding.Rule, finding.Code, finding.Field, finding.Message, finding.Actions, finding.Failed}).String()
}
