package effects

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestWhatAPolicySetAsksOfTheLedger(t *testing.T) {
	quotas := &gavelv1.Kind{ApiVersion: "gavel.dev/v1", Kind: "ClusterResourceQuota"}
	services := &gavelv1.Kind{ApiVersion: "v1", Kind: "Service"}
	core := func(resources ...string) []*gavelv1.ResourceRule {
		return []*gavelv1.ResourceRule{{Groups: []string{""}, Resources: resources}}
	}
	plan := NewPlan(&gavelv1.DescribeResponse{
		Interests: []*gavelv1.Interest{
			{Rule: "quota", SideEffects: true, Resources: core("pods/*", "services", "nodes/status")}, {Rule: "images", Resources: core("*")},
		},
		Reads: []*gavelv1.Read{{Kind: quotas, Ledger: true}, {Kind: services}, {Kind: services, Name: "one"}, {Kind: services, Fresh: true}},
		Prefetches: []*gavelv1.Prefetch{{
			Query: &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{Kind: quotas}}}, Resources: []string{"pods", "secrets"},
		}},
	})
	if plan.Tasks != (Tasks{true, true}) || len(plan.Searched) != 1 || !plan.Rules.Equal(sets.New("quota")) || NewPlan(nil).Tasks != (Tasks{}) {
		t.Errorf("got %+v", plan)
	}
	for name, want := range map[string][2]bool{"pods": {true, true}, "services": {true, false}, "nodes": {}, "secrets": {}, "pods.example.com": {}} {
		if resource := schema.ParseGroupResource(name); [2]bool{plan.Affects(resource), plan.Charges(resource)} != want {
			t.Errorf("%s: want affected and charged to be %v", name, want)
		}
	}
}
