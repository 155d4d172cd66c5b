package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

func TestTableHoldsWhatTheAPIServerServes(t *testing.T) {
	served, err := discover(testcluster.New(t, everyAPI).Config)
	if err != nil || len(served) == 0 {
		t.Fatalf("discovered %d resources: %v", len(served), err)
	}
	for _, want := range served {
		got, _ := kinds.ByResource(schema.GroupVersionResource{Group: want.Group, Version: want.Version, Resource: want.Name})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("run \"go generate ./internal/kube/kinds\" (-API server +table):\n%s", diff)
		}
	}
}
