package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/clients/cli/internal/objectdiff"
	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

func (r *Report) writeText(output, diagnostics io.Writer) error {
	palette := terminal.PaletteFor(output)
	buffered := bufio.NewWriter(output)
	if _, err := buffered.WriteString(r.summaryText(palette)); err != nil {
		return err
	}
	silent := r.Quiet && len(r.Errors)+len(r.Warnings) == 0
	for _, result := range r.Results {
		if r.Quiet {
			result.Findings, result.Object = slices.DeleteFunc(slices.Clone(result.Findings), needsNoAttention), nil
		}
		// A cluster holds too many objects to list those that are in order.
		if (r.Cluster != "" || r.Quiet) && result.Verdict == Allow && len(result.Findings) == 0 {
			continue
		}
		silent = false
		if _, err := buffered.WriteString(result.Text(palette)); err != nil {
			return err
		}
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	// Last, so that they do not scroll out of sight.
	if err := WriteNotices(diagnostics, r.Errors, r.Warnings); err != nil || silent {
		return err
	}
	_, err := fmt.Fprintln(output, palette.Strong(r.totals()))
	return err
}

func needsNoAttention(finding Finding) bool {
	return finding.Severity() == severity.Audit || finding.Severity() == severity.Excused
}

// WriteNotices writes warnings and then errors, as "file:line: error: message".
func WriteNotices(output io.Writer, errors, warnings []Notice) error {
	palette := terminal.PaletteFor(output)
	var text strings.Builder
	write := func(label string, notices []Notice) {
		for _, notice := range notices {
			if notice.File != "" {
				text.WriteString(plaintext.Line(Place(notice.File, notice.Line)) + ": ")
			}
			fmt.Fprintf(&text, "%s %s\n", label, plaintext.Line(notice.Message))
		}
	}
	write(palette.Caution("warning:"), warnings)
	write(palette.Bad("error:"), errors)
	_, err := io.WriteString(output, text.String())
	return err
}

func (r *Report) totals() string {
	changed, warned, notJudged := 0, 0, 0
	for i := range r.Results {
		if r.Results[i].NotJudged != "" {
			notJudged++
		}
		if r.Results[i].Object != nil {
			changed++
		}
		for _, finding := range r.Results[i].Findings {
			if finding.Severity() == severity.Warn {
				warned++
			}
		}
	}
	text := fmt.Sprintf("%s: %d allowed, %d denied", Plural(len(r.Results), "object"), r.Count(Allow), r.Count(Deny))
	add := func(count int, part string) {
		if count > 0 {
			text += part
		}
	}
	add(r.Count(Unknown), fmt.Sprintf(", %d unknown", r.Count(Unknown)))
	add(notJudged, fmt.Sprintf("; %d not judged", notJudged))
	add(changed, fmt.Sprintf("; %d changed", changed))
	add(warned+len(r.Warnings), "; "+Plural(warned+len(r.Warnings), "warning"))
	add(len(r.Errors), "; "+Plural(len(r.Errors), "error"))
	add(r.InBaseline, "; "+Plural(r.InBaseline, "finding")+" in the baseline")
	return text
}

// Plural counts things whose plural ends in s.
func Plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// Text is the result as lines for a terminal: its verdict, findings, changes and steps.
func (r *Result) Text(palette terminal.Palette) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s", paint(palette, string(r.Verdict)), palette.Strong(plaintext.Line(r.Title())))
	if r.Operation != "" && r.Operation != "CREATE" {
		text.WriteString(" (" + plaintext.Line(r.Operation) + ")")
	}
	if r.File != "" {
		text.WriteString("  " + palette.Faint(plaintext.Line(r.Source)))
	}
	text.WriteString("\n")
	if r.NotJudged != "" {
		fmt.Fprintf(&text, "  %s\n", palette.Faint("not judged: "+plaintext.Line(r.NotJudged)))
	}
	for _, finding := range r.Findings {
		fmt.Fprintf(&text, "  %s %s", paint(palette, string(finding.Severity())), plaintext.Line(finding.String()))
		if finding.Line != 0 && finding.Line != r.Line {
			text.WriteString("  " + palette.Faint(plaintext.Line(Place(r.File, finding.Line))))
		}
		text.WriteString("\n")
		for _, evidence := range finding.Evidence {
			fmt.Fprintf(&text, "          %s %s %s\n", plaintext.Line(evidence.Expression), palette.Faint("is"), plaintext.Line(evidence.Value))
		}
	}
	if r.Object != nil {
		fmt.Fprintf(&text, "  %s\n", palette.Caution("changed"))
		for _, line := range objectdiff.Lines(r.Original, r.Object) {
			fmt.Fprintf(&text, "    %s\n", objectdiff.Paint(palette, line))
		}
	}
	for i, step := range r.Steps {
		switch {
		case i > 0 && step.Child == r.Steps[i-1].Child:
		case step.Child == "":
			text.WriteString("  steps\n")
		default:
			text.WriteString("  steps for its " + step.Child + "\n")
		}
		text.WriteString(step.text(palette))
	}
	return text.String()
}

func (s Step) text(palette terminal.Palette) string {
	var text strings.Builder
	subject := s.Rule
	if s.Binding != "" && s.Binding != s.Rule {
		subject += " (binding " + s.Binding + ")"
	}
	fmt.Fprintf(&text, "    %-8s %s %s\n", s.Phase, paint(palette, fmt.Sprintf("%-8s", s.Outcome)), plaintext.Line(withDetail(subject, s.Detail)))
	note := func(line string) { fmt.Fprintf(&text, "%24s%s\n", "", palette.Faint(plaintext.Line(line))) }
	for _, read := range s.Read {
		note("read " + read)
	}
	for _, exception := range s.Exceptions {
		if exception.Applies {
			note("exception " + exception.Name + " applies")
		} else {
			note(withDetail("exception "+exception.Name+" does not apply", exception.Detail))
		}
	}
	return text.String()
}

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + ": " + detail
}

// paint pads and colours a verdict, a severity or a step's outcome.
func paint(palette terminal.Palette, label string) string {
	padded := fmt.Sprintf("%-7s", label)
	switch strings.TrimSpace(label) {
	case "deny", "violated", "failed":
		return palette.Bad(padded)
	case "allow", "passed":
		return palette.Good(padded)
	case "unknown", "warn", "mutated":
		return palette.Caution(padded)
	default:
		return palette.Faint(padded)
	}
}
