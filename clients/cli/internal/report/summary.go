package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/expiry"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Summary counts an audit by rule and by exception. It includes what a baseline leaves out, since a cluster does too.
// Its workloads are the results: each controller with its pods, and any other object by itself.
type Summary struct {
	Scope Scope `json:"scope"`
	// Incomplete says that the audit had errors, so that any count may be too low.
	Incomplete bool `json:"incomplete"`
	Workloads  int  `json:"workloads"`
	// Rules has the gravest first, and ends with those that found nothing.
	Rules      []RuleSummary      `json:"rules"`
	Exceptions []ExceptionSummary `json:"exceptions"`
}

// Scope is the part of a cluster that was audited. The zero Scope is all of it.
type Scope struct {
	Namespace          string   `json:"namespace,omitempty"`
	Selector           string   `json:"selector,omitempty"`
	ExcludedNamespaces []string `json:"excludedNamespaces,omitempty"`
}

// RuleSummary counts what one rule found.
type RuleSummary struct {
	Rule string `json:"rule"`
	// NotAudited is set for a rule that validates no CREATE.
	NotAudited bool `json:"notAudited,omitzero"`
	Findings   int  `json:"findings"`
	// Workloads are those affected, which enforcing the rule denies, and Namespaces those that hold them.
	Workloads  int      `json:"workloads"`
	Namespaces int      `json:"namespaces"`
	Outcomes   Outcomes `json:"outcomes"`
	// Failed counts the workloads on which the rule could not run, whatever came of that.
	Failed    int         `json:"failed"`
	ExcusedBy []ExcusedBy `json:"excusedBy"`
}

// Outcomes counts the workloads that have a finding of each severity. One workload may have several.
type Outcomes struct {
	Deny    int `json:"deny"`
	Unknown int `json:"unknown"`
	Warn    int `json:"warn"`
	Audit   int `json:"audit"`
	Excused int `json:"excused"`
}

// ExcusedBy counts the workloads that have one excuse, which is named as in their findings.
type ExcusedBy struct {
	Excuse    string `json:"excuse"`
	Exception string `json:"exception,omitempty"`
	Workloads int    `json:"workloads"`
}

// Summarize counts the results and errors, which must be final. The policies must have been described with
// their exceptions. Unaudited names the rules that did not run.
func (r *Report) Summarize(policies *gavelv1.DescribeResponse, unaudited []string, scope Scope) {
	tallies := map[string]*ruleTally{}
	tallyOf := func(rule string) *ruleTally {
		if tallies[rule] == nil {
			tallies[rule] = &ruleTally{outcomes: workloadsBy[severity.Level]{}, excuses: workloadsBy[ExcusedBy]{}, namespaces: sets.New[string]()}
		}
		return tallies[rule]
	}
	for _, interest := range policies.GetInterests() {
		if scope.covers(interest.GetNamespace()) {
			tallyOf(interest.GetRule())
		}
	}
	excused := workloadsBy[string]{}
	for i := range r.Results {
		result := &r.Results[i]
		for j := range result.Findings {
			finding := &result.Findings[j]
			tallyOf(finding.Rule).add(result, finding)
			excused.add(finding.Exception, result)
		}
	}
	r.Summary = &Summary{Scope: scope, Incomplete: len(r.Errors) > 0, Workloads: len(r.Results)}
	skipped := sets.New(unaudited...)
	for rule, tally := range tallies {
		r.Summary.Rules = append(r.Summary.Rules, tally.summary(rule, skipped.Has(rule)))
	}
	slices.SortFunc(r.Summary.Rules, gravestFirst)
	r.Summary.addExceptions(policies.GetExceptions(), excused, r.Time)
}

// covers takes "" for what belongs to no one namespace.
func (s Scope) covers(namespace string) bool {
	return namespace == "" || (s.Namespace == "" || s.Namespace == namespace) && !slices.Contains(s.ExcludedNamespaces, namespace)
}

// String is empty for the whole cluster, and else reads as in "in namespace shop, with labels tier=front".
func (s Scope) String() string {
	var parts []string
	if s.Namespace != "" {
		parts = append(parts, "in namespace "+s.Namespace)
	} else if len(s.ExcludedNamespaces) > 0 {
		parts = append(parts, "outside "+strings.Join(s.ExcludedNamespaces, ", "))
	}
	if s.Selector != "" {
		parts = append(parts, "with labels "+s.Selector)
	}
	return strings.Join(parts, ", ")
}

// gravestFirst puts the cluster's rules before the teams' among equals, as there may be thousands of those.
func gravestFirst(a, b RuleSummary) int {
	return cmp.Or(
		b.Outcomes.Deny-a.Outcomes.Deny, b.Workloads-a.Workloads, b.Outcomes.Unknown-a.Outcomes.Unknown, b.Outcomes.Excused-a.Outcomes.Excused,
		strings.Count(a.Rule, "/")-strings.Count(b.Rule, "/"), cmp.Compare(a.Rule, b.Rule))
}

// affects reports whether the finding denies its object, or would if its rule were enforced.
func (f *Finding) affects() bool { return len(f.Actions) > 0 && !f.Unknown && f.Code != expiry.Code }

func (f *Finding) couldNotJudge() bool { return f.Failed || f.Unknown }

// workloadCount counts each workload once, provided that its findings come together.
type workloadCount struct {
	count int
	last  *Result
}

func (c workloadCount) with(result *Result) workloadCount {
	if c.last == result {
		return c
	}
	return workloadCount{c.count + 1, result}
}

type workloadsBy[K comparable] map[K]workloadCount

func (w workloadsBy[K]) add(key K, result *Result) { w[key] = w[key].with(result) }

type ruleTally struct {
	findings         int
	affected, failed workloadCount
	namespaces       sets.Set[string]
	outcomes         workloadsBy[severity.Level]
	excuses          workloadsBy[ExcusedBy]
}

func (t *ruleTally) add(result *Result, finding *Finding) {
	t.findings++
	t.outcomes.add(finding.Severity(), result)
	if finding.Severity() == severity.Excused {
		t.excuses.add(ExcusedBy{Excuse: finding.Excuse, Exception: finding.Exception}, result)
	}
	if finding.couldNotJudge() {
		t.failed = t.failed.with(result)
	}
	if finding.affects() {
		t.affected = t.affected.with(result)
		t.namespaces.Insert(result.Namespace)
	}
}

func (t *ruleTally) summary(rule string, notAudited bool) RuleSummary {
	of := func(level severity.Level) int { return t.outcomes[level].count }
	excusedBy := slices.Collect(maps.Keys(t.excuses))
	for i, excuse := range excusedBy {
		excusedBy[i].Workloads = t.excuses[excuse].count
	}
	slices.SortFunc(excusedBy, func(a, b ExcusedBy) int {
		return cmp.Or(b.Workloads-a.Workloads, cmp.Compare(a.Exception, b.Exception), cmp.Compare(a.Excuse, b.Excuse))
	})
	return RuleSummary{
		Rule: rule, NotAudited: notAudited, Findings: t.findings, Failed: t.failed.count, ExcusedBy: excusedBy,
		Workloads: t.affected.count, Namespaces: t.namespaces.Delete("").Len(),
		Outcomes: Outcomes{of(severity.Deny), of(severity.Unknown), of(severity.Warn), of(severity.Audit), of(severity.Excused)},
	}
}
