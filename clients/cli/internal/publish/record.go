package publish

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// These keep the record within the size of an annotation, and bound the series of the metrics.
const (
	maxRules    = 400
	otherRules  = "(other)"
	maxProblems = 10
)

// totals are as installation.Audit's Findings.
type totals map[string]map[string]int

func (t totals) add(rule, outcome string, count int) {
	if t[rule] == nil {
		t[rule] = map[string]int{}
	}
	t[rule][outcome] += count
}

// bounded keeps the names of the rules with the most findings.
func (t totals) bounded() totals {
	sums := map[string]int{}
	for rule, counts := range t {
		for _, count := range counts {
			sums[rule] += count
		}
	}
	kept := totals{}
	for i, rule := range slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(sums[b]-sums[a], cmp.Compare(a, b)) }) {
		name := rule
		if i >= maxRules {
			name = otherRules
		}
		for outcome, count := range t[rule] {
			kept.add(name, outcome, count)
		}
	}
	return kept
}

// count leaves out what is left over in a namespace that is no longer audited.
func (p *publisher) count(namespace string, results []policyreport.Result) {
	if slices.Contains(p.plan.excluded, namespace) {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for i := range results {
		if !slices.ContainsFunc(results[i].Resources, p.plan.isExcluded) {
			p.totals.add(results[i].Policy, string(results[i].Result), 1)
		}
	}
}

// record comes after the reports, so that a run which is killed does not count.
func (p *publisher) record(ctx context.Context, audited *report.Report) error {
	namespace, err := p.leaseNamespace(ctx)
	if err != nil {
		return err
	}
	var problems []string
	for _, gap := range audited.Gaps {
		problems = append(problems, policyreport.Name(gap.Cause))
	}
	for _, notice := range p.outcome.Errors {
		problems = append(problems, policyreport.Name(notice.Message))
	}
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems], fmt.Sprintf("and %d more", len(problems)-maxProblems))
	}
	audits := installation.Audits{Leases: p.typed.CoordinationV1().Leases(namespace), Name: p.Installation}
	return audits.Record(ctx, func(audit *installation.Audit) {
		audit.LastRun, audit.Revision, audit.Problems = p.clock.Now().UTC().Truncate(time.Microsecond), audited.Revision, problems
		if len(problems) == 0 {
			audit.LastComplete = audit.LastRun
		}
		if p.totals != nil {
			audit.Findings = p.totals.bounded()
		}
	})
}

// leaseNamespace is the installation's, where its adapters and gavel status look.
func (p *publisher) leaseNamespace(ctx context.Context) (string, error) {
	client, err := dynamic.NewForConfig(p.Config)
	if err != nil {
		return "", err
	}
	registered, err := installation.Configurations{Client: client, Name: p.Installation}.Get(ctx, installation.Validating)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return p.LeaseNamespace, nil
	case err != nil:
		return "", err
	default:
		return cmp.Or(registered.Annotations[installation.NamespaceAnnotation], p.LeaseNamespace), nil
	}
}
