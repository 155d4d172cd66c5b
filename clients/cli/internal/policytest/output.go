package policytest

import (
	"fmt"
	"io"
	"strings"

	"github.com/gavel-policy/gavel/clients/cli/internal/junit"
	"github.com/gavel-policy/gavel/clients/cli/internal/objectdiff"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// Results are the outcome of a run.
type Results struct {
	Cases []junit.Case
	// Errors are about files that did not load.
	Errors []report.Notice
	// Warnings are about the policies.
	Warnings []report.Notice
}

// Count returns how many cases had an outcome.
func (r *Results) Count(outcome junit.Outcome) (count int) {
	for _, testCase := range r.Cases {
		if testCase.Outcome == outcome {
			count++
		}
	}
	return count
}

// Failed reports whether any case ran and failed.
func (r *Results) Failed() bool { return r.Count(junit.Failed) > 0 }

// Incomplete reports whether any file or case could not run.
func (r *Results) Incomplete() bool { return len(r.Errors)+r.Count(junit.Errored) > 0 }

// Write writes the results as report.FormatText or report.FormatJUnit, and the errors to diagnostics.
func (r *Results) Write(output, diagnostics io.Writer, format string) error {
	if format == report.FormatJUnit {
		if err := report.WriteNotices(diagnostics, r.Errors, r.Warnings); err != nil {
			return err
		}
		return junit.Write(output, "gavel test", append(r.Cases, report.ErrorCases(r.Errors)...))
	}
	palette := terminal.PaletteFor(output)
	labels := map[junit.Outcome]string{junit.Passed: palette.Good("ok   "), junit.Failed: palette.Bad("FAIL "), junit.Errored: palette.Bad("ERROR"), junit.Skipped: palette.Faint("skip ")}
	var text strings.Builder
	for _, testCase := range r.Cases {
		fmt.Fprintf(&text, "%s %s  %s\n", labels[testCase.Outcome], plaintext.Line(testCase.Suite+": "+testCase.Name),
			palette.Faint(plaintext.Line(report.Place(testCase.File, testCase.Line))))
		for _, line := range testCase.Lines {
			fmt.Fprintf(&text, "      %s\n", objectdiff.Paint(palette, line))
		}
	}
	if _, err := io.WriteString(output, text.String()); err != nil {
		return err
	}
	if err := report.WriteNotices(diagnostics, r.Errors, r.Warnings); err != nil {
		return err
	}
	summary := fmt.Sprintf("%s: %d passed, %d failed", report.Plural(len(r.Cases), "case"), r.Count(junit.Passed), r.Count(junit.Failed))
	if skipped := r.Count(junit.Skipped); skipped > 0 {
		summary += fmt.Sprintf(", %d skipped", skipped)
	}
	if r.Incomplete() {
		summary += "; " + report.Plural(len(r.Errors)+r.Count(junit.Errored), "error")
	}
	_, err := fmt.Fprintln(output, palette.Strong(summary))
	return err
}
