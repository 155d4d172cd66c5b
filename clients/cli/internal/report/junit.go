package report

import (
	"cmp"
	"io"

	"github.com/gavel-policy/gavel/clients/cli/internal/junit"
)

var junitOutcomes = map[Verdict]junit.Outcome{Allow: junit.Passed, Deny: junit.Failed, Unknown: junit.Errored}

// writeJUnit makes a suite of each file or namespace, and a case of each object.
func (r *Report) writeJUnit(output io.Writer) error {
	var cases []junit.Case
	for i := range r.Results {
		result := &r.Results[i]
		// The summary is the first line, so the findings that decided come first.
		var deciding, others []string
		if result.NotJudged != "" {
			others = append(others, "not judged: "+result.NotJudged)
		}
		for _, finding := range result.Findings {
			if level := finding.Severity(); string(level) == string(result.Verdict) {
				deciding = append(deciding, finding.String())
			} else {
				others = append(others, string(level)+": "+finding.String())
			}
		}
		cases = append(cases, junit.Case{
			Suite: cmp.Or(result.File, result.Namespace, "cluster"), Name: result.Title(), File: result.File, Line: result.Line,
			Outcome: junitOutcomes[result.Verdict], Lines: append(deciding, others...),
		})
	}
	return junit.Write(output, r.Command, append(cases, ErrorCases(r.Errors)...))
}

// ErrorCases turns input that got no verdict into JUnit cases, so that a CI system shows it too.
func ErrorCases(notices []Notice) (cases []junit.Case) {
	for _, notice := range notices {
		cases = append(cases, junit.Case{
			Suite: cmp.Or(notice.File, "errors"), Name: cmp.Or(Place(notice.File, notice.Line), notice.Message),
			File: notice.File, Line: notice.Line, Outcome: junit.Errored, Lines: []string{notice.Message},
		})
	}
	return cases
}
