package audit

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestANamespacedRuleHasNotSeenWhatAnotherRuleReadElsewhere(t *testing.T) {
	query := factquery.Named(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, "platform", "notes")
	query.GetObjects().Fresh = true
	kind := query.GetObjects().GetKind()
	a := auditor{reads: readsByRule([]*gavelv1.Read{
		{Kind: kind, Fresh: true, Rules: []string{"platform"}}, {Kind: kind, Fresh: true, Namespaced: true, Rules: []string{"shop/own"}},
	})}
	result := resultFor("Pod", "web", report.Finding{Rule: "platform"}, report.Finding{Rule: "shop/own"})
	a.traceReads(result, []*gavelv1.Fact{facts.Found(query, &gavelv1.Objects{Items: []*gavelv1.Object{{}}})})
	if platform, own := result.Findings[0].Reads, result.Findings[1].Reads; len(platform) != 1 || !platform[0].Outside || len(own) > 0 {
		t.Errorf("got %+v and %+v", platform, own)
	}
}
