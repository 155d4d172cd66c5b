package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

const (
	// namesPerLine keeps thousands of teams' rules from burying the rest.
	namesPerLine = 20
	// widestColumn keeps one long name from widening every row.
	widestColumn = 56
)

// summaryText is empty for a report that is not an audit's.
func (r *Report) summaryText(palette terminal.Palette) string {
	s := r.Summary
	if s == nil {
		return ""
	}
	var text strings.Builder
	if s.Workloads == 0 {
		text.WriteString(palette.Bad("Nothing could be checked.") + "\n")
	} else {
		heading := strings.TrimSpace("Workloads by rule, of " + strconv.Itoa(s.Workloads) + " audited " + s.Scope.String())
		if r.InBaseline > 0 {
			heading += ", counting the baseline's findings too"
		}
		text.WriteString(palette.Strong(plaintext.Line(heading+":")) + "\n")
		if s.Incomplete {
			text.WriteString(palette.Bad("The audit is incomplete, so any count may be too low.") + "\n")
		}
		text.WriteString(s.rulesText(palette))
	}
	if exceptions := s.exceptionsText(palette); exceptions != "" {
		text.WriteString("\n" + exceptions)
	}
	return text.String() + "\n"
}

func (s *Summary) rulesText(palette terminal.Palette) string {
	var rows [][]string
	var clean, unaudited, failed []string
	for _, rule := range s.Rules {
		switch {
		case rule.Findings > 0:
			rows = append(rows, rule.row())
		case rule.NotAudited:
			unaudited = append(unaudited, rule.Rule)
		default:
			clean = append(clean, rule.Rule)
		}
		if rule.Failed > 0 {
			failed = append(failed, fmt.Sprintf("%s (%d)", rule.Rule, rule.Failed))
		}
	}
	noFindings := "No findings"
	if s.Incomplete {
		noFindings += " in what could be audited"
	}
	return table(palette, []string{"RULE", "AFFECTED", "NAMESPACES", "DENY", "UNKNOWN", "WARN", "AUDIT", "EXCUSED", "EXCUSED BY"}, rows) +
		labelled("Could not judge every workload", failed) + labelled(noFindings, clean) + labelled("Not audited", unaudited)
}

func (r *RuleSummary) row() []string {
	row := []string{r.Rule}
	for _, count := range []int{r.Workloads, r.Namespaces, r.Outcomes.Deny, r.Outcomes.Unknown, r.Outcomes.Warn, r.Outcomes.Audit, r.Outcomes.Excused} {
		row = append(row, strconv.Itoa(count))
	}
	var excuses []string
	for _, by := range r.ExcusedBy {
		excuses = append(excuses, fmt.Sprintf("%s (%d)", cmp.Or(by.Exception, strings.ReplaceAll(by.Excuse, "-", " ")), by.Workloads))
	}
	return append(row, firstNames(excuses))
}

// exceptionsText has a row for each exception that someone should act on.
func (s *Summary) exceptionsText(palette terminal.Palette) string {
	var rows [][]string
	doubted := map[string][]string{}
	for _, exception := range s.Exceptions {
		if exception.Use == UseUnknown {
			doubted[exception.Detail] = append(doubted[exception.Detail], exception.Name)
		}
		if state := exception.state(); state != "" {
			expires := "never"
			if !exception.Expires.IsZero() {
				expires = exception.Expires.Format(time.RFC3339)
			}
			rows = append(rows, []string{exception.Name, state, strconv.Itoa(exception.Workloads), expires, exception.Owner, firstNames(exception.Rules)})
		}
	}
	text := table(palette, []string{"EXCEPTION", "STATE", "EXCUSED", "EXPIRES", "OWNER", "RULES"}, rows)
	if slices.ContainsFunc(s.Exceptions, func(e ExceptionSummary) bool { return e.Use == Unused && e.Expiry != Expired }) {
		text += palette.Faint("An unused exception excuses no stored object. gavel replay shows whether requests need it.") + "\n"
	}
	for _, doubt := range slices.Sorted(maps.Keys(doubted)) {
		text += labelled("Excused nothing here, but "+doubt, doubted[doubt])
	}
	return text
}

func (e *ExceptionSummary) state() string {
	if e.Use != Unused || e.Expiry == Expired {
		return string(e.Expiry)
	}
	unused := strings.TrimSpace(string(Unused) + " " + e.Detail)
	if e.Expiry == Expiring {
		return string(Expiring) + ", " + unused
	}
	return unused
}

func labelled(label string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return plaintext.Line(label+": "+firstNames(names)) + "\n"
}

func firstNames(names []string) string {
	if len(names) <= namesPerLine {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesPerLine], ", "), len(names)-namesPerLine)
}

// table is empty without rows. It is not a tabwriter, whose columns have no greatest width.
func table(palette terminal.Palette, header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	widths := make([]int, len(header))
	for _, row := range slices.Concat(rows, [][]string{header}) {
		for i, cell := range row {
			if width := utf8.RuneCountInString(plaintext.Line(cell)); width <= widestColumn {
				widths[i] = max(widths[i], width)
			}
		}
	}
	line := func(row []string) string {
		var text strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&text, "%-*s  ", widths[i], plaintext.Line(cell))
		}
		return strings.TrimRight(text.String(), " ")
	}
	lines := []string{palette.Faint(line(header))}
	for _, row := range rows {
		lines = append(lines, line(row))
	}
	return strings.Join(lines, "\n") + "\n"
}
