package replay

import (
	"fmt"
	"strings"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// GitHub refuses a comment of more than 65,536 characters, so tables stop short of that.
const (
	maxMarkdownRows  = 25
	maxMarkdownBytes = 50_000
)

func (r *Report) markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "## Policy replay\n\n**%s.** %s\n", r.summary(), r.scope())
	if r.OnlyDenials {
		fmt.Fprintf(&text, "\n> %s\n", onlyDenialsAlert)
	}
	for _, group := range r.Groups {
		group.writeMarkdown(&text)
	}
	if len(r.Unseen) > 0 {
		fmt.Fprintf(&text, "\n### %s\n\n| Resource | Operations | Rules |\n|---|---|---|\n", unseenTitle)
		for _, unseen := range r.Unseen {
			fmt.Fprintf(&text, "| %s | %s | %s |\n", code(unseen.Resource), strings.Join(unseen.Operations, ", "), code(someOf(unseen.Rules)))
		}
	}
	if len(r.UnusedExceptions) > 0 {
		fmt.Fprintf(&text, "\n### %s\n\n", unusedTitle)
		for _, name := range r.UnusedExceptions {
			fmt.Fprintf(&text, "- %s\n", code(name))
		}
	}
	return text.String()
}

func (g *Group) writeMarkdown(text *strings.Builder) {
	title := titles[g.Change]
	fmt.Fprintf(text, "\n### %s: %s\n", strings.ToUpper(title[:1])+title[1:], code(g.Rule))
	left := g.Records
	for i, affected := range g.Workloads {
		if i == maxMarkdownRows || text.Len() > maxMarkdownBytes {
			break
		}
		if i == 0 {
			text.WriteString("\n| Workload | Records | First | Detail |\n|---|--:|---|---|\n")
		}
		detail := code(affected.Detail)
		for _, line := range affected.Diff {
			detail += code(line) + "<br>"
		}
		fmt.Fprintf(text, "| %s | %d | %s | %s |\n", code(affected.String()), affected.Records, code(affected.ID), strings.TrimSuffix(detail, "<br>"))
		left -= affected.Records
	}
	if left > 0 {
		fmt.Fprintf(text, "\nNot shown: %s.\n", report.Plural(left, "record"))
	}
}

// code makes a code span, the one place where markup, links and @mentions all stay text. It holds
// no character that could end the span or a table's cell.
func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + spanEscaper.Replace(plaintext.Line(text)) + "`"
}

// Renderers differ on "\|" after another backslash, and not all take a longer fence in a table.
var spanEscaper = strings.NewReplacer("`", `\x60`, "|", `\x7c`)
