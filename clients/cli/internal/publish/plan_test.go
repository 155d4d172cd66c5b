package publish

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

var (
	pod        = schema.GroupKind{Kind: "Pod"}
	deployment = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	deny       = []report.Action{report.ActionDeny}
)

func web(findings ...report.Finding) []report.Result {
	return []report.Result{{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "web", Findings: findings}}
}

func planned(audited report.Report, earlier ...policyreport.Report) []policyreport.Result {
	audited.Time = time.Unix(1, 0)
	p := plan{audited: &audited, viewable: sets.New(pod, deployment, schema.GroupKind{Group: "apps"}), namespaced: sets.New(pod, deployment)}
	p.place()
	results, _ := p.resultsFor("shop", earlier, func(string) int { return 0 })
	return results
}

func TestOnlyWhatWasCheckedIsMended(t *testing.T) {
	earlier := policyreport.Report{Results: planned(report.Report{Results: web(
		report.Finding{Rule: "own", Actions: deny}, report.Finding{Rule: "of-pods", Actions: deny, Via: &report.Dependents{Kind: "Pod", Name: "web-a"}},
	)})}
	const mark, own, ofPods = "gavel-audit error ", "own fail true", "of-pods fail true"
	for name, test := range map[string]struct {
		audited report.Report
		want    []string
	}{
		"all is mended":            {report.Report{Results: web()}, nil},
		"pods are not listed":      {report.Report{Gaps: []report.Gap{{Unlisted: &pod}}}, []string{mark, ofPods}},
		"a group does not answer":  {report.Report{Gaps: []report.Gap{{Unlisted: &schema.GroupKind{Group: "apps"}}}}, []string{mark, own}},
		"Secrets are not listed":   {report.Report{Gaps: []report.Gap{{Unlisted: &schema.GroupKind{Kind: "Secret"}}}}, nil},
		"it got no decision":       {report.Report{Gaps: []report.Gap{{Unjudged: &web()[0]}}}, []string{mark, ofPods, own}},
		"a rule may be missing":    {report.Report{Gaps: []report.Gap{{Loaded: sets.New("own")}}}, []string{mark, ofPods}},
		"a rule lacks a fact":      {report.Report{Results: web(report.Finding{Rule: "own", Unknown: true, Failed: true})}, []string{"own error ", own}},
		"its failure is forgiven":  {report.Report{Results: web(report.Finding{Rule: "own", Failed: true, Excuse: "failure-ignored"})}, []string{"own error ", own}},
		"an exception excuses it":  {report.Report{Results: web(report.Finding{Rule: "own", Exception: "e"})}, []string{"own skip "}},
		"another rule lacks facts": {report.Report{Results: web(report.Finding{Rule: "other", Unknown: true})}, []string{"other error "}},
	} {
		t.Run(name, func(t *testing.T) {
			// A killed run may leave a result in two parts.
			results := planned(test.audited, earlier, earlier)
			var got []string
			for _, result := range results {
				got = append(got, fmt.Sprint(result.Policy, " ", result.Result, " ", result.Properties[staleProperty]))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(results, planned(test.audited, policyreport.Report{Results: results})); diff != "" {
				t.Errorf("a second run differs:\n%s", diff)
			}
		})
	}
}

func TestNoPodIsNamed(t *testing.T) {
	// Kubernetes shortens a long name before it adds a pod's suffix.
	for name, want := range map[string]string{"web-a": "<web-*> is bad (in its Pods)", "wex7k2p": "<*> is bad (in its Pods)", "a": "<*> is bad (in its Pods)"} {
		finding := report.Finding{Rule: "r", Message: "<" + name + "> is bad", Via: &report.Dependents{Kind: "Pod", Name: name}}
		if got := planned(report.Report{Results: web(finding)})[0].Message; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAReportKeepsNoFindingOfAnotherNamespace(t *testing.T) {
	planted := policyreport.NewResult("made-up", "", policyreport.Fail, "", corev1.ObjectReference{Namespace: "kube-system", Name: "a"})
	p := plan{audited: &report.Report{}, excluded: []string{"kube-system"}}
	if results, _ := p.resultsFor("shop", []policyreport.Report{{Results: []policyreport.Result{planted}}}, func(string) int { return 0 }); len(results) > 0 {
		t.Errorf("got %+v", results)
	}
}

func TestTotalsLeaveOutAnExcludedNamespaceInTheClustersReport(t *testing.T) {
	p := publisher{plan: plan{excluded: []string{"lab"}}, totals: totals{}}
	for _, object := range []corev1.ObjectReference{{Kind: "Secret", Namespace: "lab"}, {Kind: "Namespace", Name: "lab"}, {Kind: "Secret", Namespace: "shop"}} {
		p.count("", []policyreport.Result{policyreport.NewResult("r", "", policyreport.Fail, "", object)})
	}
	if got := p.totals["r"]["fail"]; got != 1 {
		t.Errorf("got %d", got)
	}
}

func TestTotalsKeepTheirSumWhenRulesAreTooMany(t *testing.T) {
	all := totals{}
	for i := range maxRules + 5 {
		all.add(fmt.Sprint("rule-", i), "fail", 1+min(i, 5))
	}
	if kept := all.bounded(); len(kept) != maxRules+1 || kept[otherRules]["fail"] != 1+2+3+4+5 {
		t.Errorf("%d rules, and %v", len(kept), kept[otherRules])
	}
}
