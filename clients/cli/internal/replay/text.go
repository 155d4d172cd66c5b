package replay

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gavel-policy/gavel/clients/cli/internal/objectdiff"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// FormatMarkdown is for a comment on a pull request. Write also knows report.FormatText and report.FormatJSON.
const FormatMarkdown = "markdown"

var titles = map[Change]string{
	Denied: "newly denied", Allowed: "newly allowed", Patched: "differently patched", Warned: "newly warned", Unknown: "unknown",
}

const (
	unseenTitle      = "Matched by the policies, but never seen in the log"
	unusedTitle      = "Exceptions that nothing used"
	onlyDenialsAlert = "The log holds only denials, so it cannot show what would be newly denied."
)

// Write writes the report in a format.
func (r *Report) Write(output io.Writer, format string) (err error) {
	switch format {
	case report.FormatJSON:
		err = report.WriteJSON(output, r)
	case FormatMarkdown:
		_, err = io.WriteString(output, r.markdown())
	default:
		_, err = io.WriteString(output, r.text(terminal.PaletteFor(output)))
	}
	return err
}

func (r *Report) text(palette terminal.Palette) string {
	var text strings.Builder
	for _, group := range r.Groups {
		group.writeText(&text, palette)
	}
	if len(r.Unseen) > 0 {
		fmt.Fprintf(&text, "%s\n", palette.Strong(unseenTitle))
		for _, unseen := range r.Unseen {
			fmt.Fprintf(&text, "  %s\n", plaintext.Line(fmt.Sprintf("%s (%s): %s", unseen.Resource, strings.Join(unseen.Operations, ", "), someOf(unseen.Rules))))
		}
		text.WriteString("\n")
	}
	if len(r.UnusedExceptions) > 0 {
		fmt.Fprintf(&text, "%s\n  %s\n\n", palette.Strong(unusedTitle), plaintext.Line(strings.Join(r.UnusedExceptions, ", ")))
	}
	if r.OnlyDenials {
		fmt.Fprintln(&text, palette.Caution(onlyDenialsAlert))
	}
	fmt.Fprintf(&text, "%s\n%s\n", r.scope(), palette.Strong(r.summary()))
	return text.String()
}

func (g *Group) writeText(text *strings.Builder, palette terminal.Palette) {
	paint := palette.Caution
	if g.Change == Denied {
		paint = palette.Bad
	}
	fmt.Fprintf(text, "%s: %s (%s)\n", paint(titles[g.Change]), palette.Strong(plaintext.Line(g.Rule)), report.Plural(g.Records, "record"))
	for _, affected := range g.Workloads {
		example := fmt.Sprintf("%s, first %s", report.Plural(affected.Records, "record"), affected.ID)
		fmt.Fprintf(text, "  %s  %s\n", plaintext.Line(affected.String()), palette.Faint(plaintext.Line(example)))
		if affected.Detail != "" {
			fmt.Fprintf(text, "    %s\n", plaintext.Line(affected.Detail))
		}
		for _, line := range affected.Diff {
			fmt.Fprintf(text, "    %s\n", objectdiff.Paint(palette, line))
		}
	}
	if g.Unlisted > 0 {
		fmt.Fprintf(text, "  and %s of other workloads\n", report.Plural(g.Unlisted, "record"))
	}
	text.WriteString("\n")
}

func someOf(rules []string) string {
	const shown = 4
	if len(rules) <= shown {
		return strings.Join(rules, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(rules[:shown-1], ", "), len(rules)-shown+1)
}

func (r *Report) scope() string {
	scope := fmt.Sprintf("Replayed %s to %s against revision %s", r.From.Format(time.RFC3339), r.To.Format(time.RFC3339), r.Revision)
	if skipped := r.Skipped.String(); skipped != "" {
		scope += "; " + skipped
	}
	return scope + "."
}

func (r *Report) summary() string {
	var parts []string
	for _, change := range Changes {
		if r.Counts[change] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", r.Counts[change], titles[change]))
		}
	}
	return report.Plural(r.Records, "record") + ": " + strings.Join(append(parts, fmt.Sprintf("%d unchanged", r.Unchanged)), ", ")
}
