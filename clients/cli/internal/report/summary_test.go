package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/internal/expiry"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func summarized(scope Scope, errors ...Notice) *Report {
	deny, warn := Finding{Rule: "images", Actions: []Action{ActionDeny}}, Finding{Rule: "limits", Actions: []Action{ActionWarn}}
	excused := Finding{Rule: "images", Excuse: "exception", Exception: "vendor"}
	report := &Report{Cluster: "files", Time: auditTime, Errors: errors, Results: []Result{
		{Kind: "Node", Name: "n", Findings: []Finding{warn, {Rule: "zones", Failed: true, Unknown: true, Actions: deny.Actions}}},
		{Namespace: "lab", Name: "agent", Findings: []Finding{excused, excused, {Rule: "images", Code: expiry.Code, Actions: warn.Actions}}},
		{Namespace: "shop", Name: "cart", Findings: []Finding{deny, warn, deny, excused}},
		{Namespace: "shop", Name: "clean"},
		{Namespace: "shop", Name: "web", Findings: []Finding{deny, {Rule: "probes", Failed: true, Excuse: "failure-ignored"}}},
	}}
	byUser := outline("robot", "images", 0)
	byUser.DependsOnRequest = true
	report.Summarize(&gavelv1.DescribeResponse{
		Interests: []*gavelv1.Interest{{Rule: "images"}, {Rule: "images"}, {Rule: "lab/own", Namespace: "lab"}, {Rule: "ports"}, {Rule: "deletes"}},
		Exceptions: []*gavelv1.ExceptionOutline{
			outline("vendor", "images", expiry.Notice), outline("idle", "ports", expiry.Notice+time.Second), outline("ending", "ports", time.Second),
			outline("over", "zones", -time.Second), byUser, outline("cleanup", "deletes", 0), outline("edge", "zones", 0),
		},
	}, []string{"deletes"}, scope)
	return report
}

func TestTheTextBeginsWithTheSummary(t *testing.T) {
	const want = `Workloads by rule, of 5 audited:
RULE    AFFECTED  NAMESPACES  DENY  UNKNOWN  WARN  AUDIT  EXCUSED  EXCUSED BY
images  2         1           2     0        1     0      2        vendor (2)
limits  2         1           0     0        2     0      0
zones   0         0           0     1        0     0      0
probes  0         0           0     0        0     0      1        failure ignored (1)
Could not judge every workload: zones (1), probes (1)
No findings: ports, lab/own
Not audited: deletes

EXCEPTION  STATE             EXCUSED  EXPIRES               OWNER        RULES
vendor     expiring          2        2027-03-15T09:00:00Z  team-vendor  images
idle       unused            0        2027-03-15T09:00:01Z  team-idle    ports
ending     expiring, unused  0        2027-03-01T09:00:01Z  team-ending  ports
over       expired           0        2027-03-01T08:59:59Z  team-over    zones
An unused exception excuses no stored object. gavel replay shows whether requests need it.
Excused nothing here, but it depends on the user or the operation: robot
Excused nothing here, but rule deletes is not audited: cleanup
Excused nothing here, but rule zones could not judge every workload: edge

`
	got := written(t, summarized(Scope{}), FormatText)
	if diff := cmp.Diff(want, got[:min(len(got), len(want))]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAnExceptionIsUnusedOnlyAsFarAsIsKnown(t *testing.T) {
	for want, report := range map[string]*Report{
		"unused: ":             summarized(Scope{}),
		"unused: outside a, b": summarized(Scope{ExcludedNamespaces: []string{"a", "b"}}),
		"unknown: the audit covered only objects in namespace shop": summarized(Scope{Namespace: "shop"}),
		"unknown: the audit covered only objects with labels a=b":   summarized(Scope{Selector: "a=b"}),
		"unknown: the audit is incomplete":                          summarized(Scope{}, Notice{Message: "cannot list pods"}),
	} {
		var read Report
		if err := json.Unmarshal([]byte(written(t, report, FormatJSON)), &read); err != nil {
			t.Fatal(err)
		}
		vendor, idle, over := read.Summary.Exceptions[0], read.Summary.Exceptions[1], read.Summary.Exceptions[3]
		if got := fmt.Sprint(idle.Use, ": ", idle.Detail); got != want || vendor.Use != Used || over.Use != Unused {
			t.Errorf("want %q, got %+v", want, read.Summary.Exceptions)
		}
	}
}

func TestTheSummaryClaimsNoMoreThanWasAudited(t *testing.T) {
	nothing := &Report{}
	nothing.Summarize(&gavelv1.DescribeResponse{Interests: []*gavelv1.Interest{{Rule: "ports"}}}, nil, Scope{})
	known := summarized(Scope{})
	known.Results, known.InBaseline = nil, 3
	for name, c := range map[string]struct {
		report      *Report
		says, omits string
	}{
		"another team's rule": {summarized(Scope{Namespace: "shop"}), "of 5 audited in namespace shop:", "lab/own"},
		"errors":              {summarized(Scope{}, Notice{}), "No findings in what could be audited: ports", "unused"},
		"no objects":          {nothing, "Nothing could be checked.", "No findings"},
		"a baseline":          {known, "counting the baseline's findings too:", "Nothing"},
	} {
		if text := written(t, c.report, FormatText); !strings.Contains(text, c.says) || strings.Contains(text, c.omits) {
			t.Errorf("%s:\n%s", name, text)
		}
	}
}

func TestThousandsOfRulesWithoutFindingsTakeOneLine(t *testing.T) {
	policies := &gavelv1.DescribeResponse{Interests: []*gavelv1.Interest{{Rule: "zones"}}}
	for i := range 3000 {
		policies.Interests = append(policies.Interests, &gavelv1.Interest{Rule: fmt.Sprintf("team-%04d/own", i)})
	}
	report := &Report{Results: []Result{{}}}
	report.Summarize(policies, nil, Scope{})
	if text := written(t, report, FormatText); !strings.Contains(text, "No findings: zones, team-0000/own, ") || !strings.Contains(text, "team-0018/own and 2981 more\n") {
		t.Error(text)
	}
}

func TestNoTextCanBreakTheSummary(t *testing.T) {
	text := written(t, hostileAudit(), FormatText)
	if strings.ContainsAny(text, "\x1b\u202e\x00") || !utf8.ValidString(text) || !strings.Contains(text, "\nimages  1 ") {
		t.Errorf("%.3000q", text)
	}
}
