package compare

import (
	"fmt"
	"io"
	"strings"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// Write writes the comparison as text or JSON. Errors and warnings also go to diagnostics.
func (c *Comparison) Write(output, diagnostics io.Writer, format string) error {
	if format == report.FormatJSON {
		if err := report.WriteNotices(diagnostics, c.Errors, c.Warnings); err != nil {
			return err
		}
		return report.WriteJSON(output, c)
	}
	palette := terminal.PaletteFor(output)
	for i := range c.Policies {
		if _, err := io.WriteString(output, c.text(&c.Policies[i], palette)); err != nil {
			return err
		}
	}
	if err := report.WriteNotices(diagnostics, c.Errors, c.Warnings); err != nil {
		return err
	}
	_, err := fmt.Fprintln(output, palette.Strong(c.summary()))
	return err
}

func (c *Comparison) text(policy *Policy, palette terminal.Palette) string {
	var text strings.Builder
	paint := map[Outcome]func(string) string{Agree: palette.Good, Disagree: palette.Bad, Unknown: palette.Caution}[policy.Outcome]
	fmt.Fprintf(&text, "%s %s", paint(fmt.Sprintf("%-8s", policy.Outcome)), palette.Strong(plaintext.Line(policy.Rule)))
	if policy.Agreed > 0 {
		text.WriteString(": both find " + report.Plural(policy.Agreed, "violation"))
	}
	line := func(label, detail string) { fmt.Fprintf(&text, "\n  %s: %s", label, plaintext.Line(detail)) }
	list := func(label string, violations []Violation) {
		for _, violation := range violations {
			detail := violation.title() + ": " + violation.Message
			if violation.Note != "" {
				detail += " (" + violation.Note + ")"
			}
			line(label, detail)
		}
	}
	list("only Gavel", policy.OnlyGavel)
	list("only "+c.Engine, policy.OnlyOther)
	list("Gavel could not judge", policy.NotJudged)
	if policy.Unlisted > 0 {
		line("cut short", fmt.Sprintf("%s lists %d of its %d violations, and Gavel finds %d that are not listed",
			c.Engine, policy.Listed, policy.Listed+policy.Unlisted, len(policy.Unconfirmed)))
	}
	if policy.Outcome == Disagree {
		list("not listed", policy.Unconfirmed)
	}
	if policy.NotCompared != "" {
		line("not compared", policy.NotCompared)
	}
	return text.String() + "\n"
}

func (c *Comparison) summary() string {
	text := fmt.Sprintf("Compared with %s: %d agree, %d disagree, %d unknown", c.Engine, c.Count(Agree), c.Count(Disagree), c.Count(Unknown))
	cutShort := 0
	for i := range c.Policies {
		cutShort += min(1, c.Policies[i].Unlisted)
	}
	if cutShort > 0 {
		text += "; " + report.Plural(cutShort, "list") + " cut short"
	}
	if len(c.Errors) > 0 {
		text += "; " + report.Plural(len(c.Errors), "error")
	}
	return text
}
