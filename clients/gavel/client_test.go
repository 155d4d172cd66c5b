package gavel_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func namespaceQuery(name string) *gavelv1.Query {
	return &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{
		Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "Namespace"}, Filter: &gavelv1.ObjectQuery_Name{Name: name},
	}}}
}

// askingServer asks for one more fact each round until it has enough, or must decide.
type askingServer struct{ wants int }

func (s askingServer) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	if has := len(request.GetFacts()); has < s.wants && !request.GetLastRound() {
		needs := &gavelv1.Needs{Queries: []*gavelv1.Query{namespaceQuery(fmt.Sprint("n", has))}}
		return &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Needs{Needs: needs}}, nil
	}
	return &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Decision{Decision: &gavelv1.Decision{}}}, ctx.Err()
}

func (askingServer) Describe(context.Context, *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	return &gavelv1.DescribeResponse{Revision: "r", Prefetches: []*gavelv1.Prefetch{
		{Query: namespaceQuery(gavelv1.RequestNamespace), Phase: gavelv1.Phase_PHASE_VALIDATE, Resources: []string{"pods"}},
	}}, nil
}

func TestRoundsAreBounded(t *testing.T) {
	for wants, rounds := range map[int]int{0: 1, 2: 3, 100: gavel.MaxRounds} {
		request := &gavelv1.DecideRequest{}
		result, err := gavel.NewClient(askingServer{wants}, facts.NewFiles()).Decide(t.Context(), request)
		if err != nil || result.Rounds != rounds || len(result.Facts) != rounds-1 || len(request.GetFacts()) > 0 {
			t.Errorf("for %d facts: %+v, %v; want %d rounds", wants, result, err, rounds)
		}
	}
	if result, err := gavel.NewClient(askingServer{1}, nil).Decide(t.Context(), &gavelv1.DecideRequest{}); err != nil || result.Rounds != 1 {
		t.Errorf("with no source: %+v, %v; want one round", result, err)
	}
}

func TestPrefetchSavesTheSecondRound(t *testing.T) {
	client := gavel.NewClient(askingServer{1}, facts.NewFiles())
	if _, err := client.Describe(t.Context()); err != nil {
		t.Fatal(err)
	}
	for resource, want := range map[string]string{"pods": "shop", "services": "n0"} {
		admission := &gavelv1.Admission{Namespace: "shop", Target: &gavelv1.Target{Resource: resource}}
		result, err := client.Decide(t.Context(), &gavelv1.DecideRequest{Admission: admission})
		if err != nil || result.Facts[0].GetQuery().GetObjects().GetName() != want || (result.Rounds == 1) != (resource == "pods") {
			t.Errorf("%s: %+v, %v", resource, result, err)
		}
	}
}

// steadyServer answers as a real one does while its revision stays the same.
type steadyServer struct{ askingServer }

func (steadyServer) Describe(_ context.Context, request *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	if request.GetKnownRevision() == "r" {
		return &gavelv1.DescribeResponse{Revision: "r"}, nil
	}
	return &gavelv1.DescribeResponse{
		Revision: "r", Controllers: []string{"ours"}, Warnings: []*gavelv1.PolicyWarning{{}}, Workloads: []*gavelv1.Workload{{}},
	}, nil
}

func TestASecondDescriptionIsWhole(t *testing.T) {
	client := gavel.NewClient(steadyServer{}, nil)
	for range 2 {
		description, err := client.Describe(t.Context())
		if err != nil || len(description.GetControllers())+len(description.GetWarnings())+len(description.GetWorkloads()) != 3 {
			t.Errorf("%v, %v", description, err)
		}
	}
}

// deadlineSource records the deadline that it was given.
type deadlineSource struct{ deadline *time.Time }

func (s deadlineSource) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	*s.deadline, _ = ctx.Deadline()
	return facts.Unavailable(query, gavelv1.Unavailable_REASON_NOT_SYNCED, "")
}

func TestLookupsLeaveTimeToDecide(t *testing.T) {
	var lookupDeadline time.Time
	callDeadline := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(t.Context(), callDeadline)
	defer cancel()
	if _, err := gavel.NewClient(askingServer{1}, deadlineSource{&lookupDeadline}).Decide(ctx, &gavelv1.DecideRequest{}); err != nil {
		t.Fatal(err)
	}
	if lookupDeadline.IsZero() || callDeadline.Sub(lookupDeadline) < time.Minute {
		t.Errorf("the lookup had until %v, the call until %v", lookupDeadline, callDeadline)
	}
}
