package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
)

// These keep a report's memory bounded, however many workloads differ.
const (
	maxListed      = 20_000
	maxDetailBytes = 500
	maxDiffLines   = 20
)

// Report is the outcome of a replay. Its JSON form is the stable output of -o json.
type Report struct {
	Revision string    `json:"revision"`
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Records  int       `json:"records"`
	// Counts has the records with each change. One may be both patched and warned.
	Counts           map[Change]int `json:"counts"`
	Unchanged        int            `json:"unchanged"`
	Groups           []*Group       `json:"groups"`
	Unseen           []Unseen       `json:"unseen"`
	UnusedExceptions []string       `json:"unusedExceptions"`
	Skipped          Skipped        `json:"skipped"`
	// OnlyDenials says that the logs hold no allowed request, so that nothing could be newly denied.
	OnlyDenials bool `json:"onlyDenials"`
}

// Group is one change by one rule.
type Group struct {
	Change    Change      `json:"change"`
	Rule      string      `json:"rule"`
	Records   int         `json:"records"`
	Workloads []*Affected `json:"workloads"`
	// Unlisted counts the records of workloads that there was no room for.
	Unlisted int `json:"unlisted,omitzero"`

	byWorkload map[Workload]*Affected
}

// Affected is a workload, with its first record as an example.
type Affected struct {
	Workload
	Records int      `json:"records"`
	ID      string   `json:"id"`
	Detail  string   `json:"detail,omitempty"`
	Diff    []string `json:"diff,omitempty"`
}

// Skipped counts what was not replayed.
type Skipped struct {
	traffic.Skipped
	Older int `json:"olderRecords"`
}

// String is empty when nothing was skipped.
func (s Skipped) String() string {
	var parts []string
	add := func(count int, noun, rest string) {
		if count > 0 {
			parts = append(parts, report.Plural(count, noun)+rest)
		}
	}
	add(s.Unreadable, "line", " (torn, or not from a decision log or an audit log)")
	add(s.AuditEvents, "audit event", " not about admission")
	add(s.Older, "record", " before --since")
	if parts == nil {
		return ""
	}
	return "skipped " + strings.Join(parts, ", ")
}

type groupKey struct {
	change Change
	rule   string
}

// totals builds a report.
type totals struct {
	report *Report
	groups map[groupKey]*Group
	listed int
}

func newTotals(revision string) *totals {
	t := &totals{report: &Report{Revision: revision, Counts: map[Change]int{}, Groups: []*Group{}, OnlyDenials: true}, groups: map[groupKey]*Group{}}
	for _, change := range Changes {
		t.report.Counts[change] = 0
	}
	return t
}

func (t *totals) add(entry *traffic.Entry, workload Workload, differences []difference) {
	r := t.report
	if r.Records++; r.Records == 1 || entry.Time.Before(r.From) {
		r.From = entry.Time.UTC()
	}
	if entry.Time.After(r.To) {
		r.To = entry.Time.UTC()
	}
	r.OnlyDenials = r.OnlyDenials && !entry.Decision.GetAllowed()
	if len(differences) == 0 {
		r.Unchanged++
	}
	for i, found := range differences {
		if i == 0 || differences[i-1].change != found.change {
			r.Counts[found.change]++
		}
		group := t.group(found)
		group.Records++
		switch affected := group.byWorkload[workload]; {
		case affected != nil:
			affected.Records++
		case t.listed >= maxListed && len(group.Workloads) > 0:
			group.Unlisted++
		default:
			affected = newAffected(workload, entry.Decision.GetId(), found)
			group.byWorkload[affected.Workload], group.Workloads = affected, append(group.Workloads, affected)
			t.listed++
		}
	}
}

func (t *totals) group(found difference) *Group {
	key := groupKey{found.change, found.rule}
	if t.groups[key] == nil {
		t.groups[key] = &Group{Change: found.change, Rule: found.rule, byWorkload: map[Workload]*Affected{}}
		t.report.Groups = append(t.report.Groups, t.groups[key])
	}
	return t.groups[key]
}

// newAffected copies its texts, which would otherwise keep whole objects in memory.
func newAffected(workload Workload, id string, found difference) *Affected {
	detail, diff := found.describe()
	affected := &Affected{
		Workload: Workload{strings.Clone(workload.Kind), strings.Clone(workload.Namespace), strings.Clone(workload.Name)},
		Records:  1, ID: id, Detail: shorten(detail),
	}
	for _, line := range diff[:min(len(diff), maxDiffLines)] {
		affected.Diff = append(affected.Diff, shorten(line))
	}
	if len(diff) > maxDiffLines {
		affected.Diff = append(affected.Diff, fmt.Sprintf("  (%s)", report.Plural(len(diff)-maxDiffLines, "more line")))
	}
	return affected
}

func shorten(text string) string {
	if len(text) > maxDetailBytes {
		return strings.ToValidUTF8(text[:maxDetailBytes], "") + "..."
	}
	return strings.Clone(text)
}

func (t *totals) finish() *Report {
	slices.SortFunc(t.report.Groups, func(a, b *Group) int {
		return cmp.Or(slices.Index(Changes, a.Change)-slices.Index(Changes, b.Change), cmp.Compare(a.Rule, b.Rule))
	})
	for _, group := range t.report.Groups {
		slices.SortFunc(group.Workloads, func(a, b *Affected) int {
			return cmp.Or(b.Records-a.Records, cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
		})
	}
	return t.report
}
