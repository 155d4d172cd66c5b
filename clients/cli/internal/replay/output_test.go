package replay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/internal/stored/record"
)

func reportOf(workloads int, rule, detail string) *Report {
	totals := newTotals("r")
	for i := range workloads {
		totals.add(&traffic.Entry{Record: &record.Record{}}, Workload{"Pod", "shop", fmt.Sprint(detail, i)},
			[]difference{{Denied, rule, func() (string, []string) { return detail, []string{detail} }}})
	}
	return totals.finish()
}

func TestUsersTextStaysText(t *testing.T) {
	const active = "`x` | <img src=x> @team\n# heading \x1b[2J"
	report := reportOf(1, active, active)
	if text := report.text(terminal.Palette{}); strings.Contains(text, "\x1b") || strings.Contains(text, "\n# heading") {
		t.Errorf("got %q", text)
	}
	for line := range strings.Lines(report.markdown()) {
		if cells := strings.Count(line, "|"); cells != 0 && cells != 5 {
			t.Errorf("a cell was split in %q", line)
		}
		for i, part := range strings.Split(line, "`") {
			if outside := i%2 == 0; outside && (strings.Contains(part, "<img") || strings.Contains(part, "@team") || strings.Contains(part, "heading")) {
				t.Errorf("%q is outside a code span", part)
			}
		}
	}
}

func TestWorkloadsPastTheLimitAreStillCounted(t *testing.T) {
	report := reportOf(maxListed+7, "images", "web")
	if group := report.Groups[0]; len(group.Workloads) != maxListed || group.Unlisted != 7 || report.Counts[Denied] != maxListed+7 {
		t.Errorf("listed %d, unlisted %d, counted %d", len(group.Workloads), group.Unlisted, report.Counts[Denied])
	}
	if want := fmt.Sprintf("Not shown: %d records", maxListed+7-maxMarkdownRows); !strings.Contains(report.markdown(), want) {
		t.Errorf("the Markdown lacks %q", want)
	}
}
