package webhook

import (
	"context"
	"testing"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// forbiddenAtFirst refuses that many lookups.
type forbiddenAtFirst int

func (f *forbiddenAtFirst) Lookup(_ context.Context, query *gavelv1.Query) *gavelv1.Fact {
	if *f--; *f >= 0 {
		return facts.Unavailable(query, gavelv1.Unavailable_REASON_FORBIDDEN, "forbidden")
	}
	return facts.Found(query, &gavelv1.Objects{})
}

// needsAFact allows a request once it has been given a fact that was found.
type needsAFact struct{ script }

func (needsAFact) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	if len(request.GetFacts()) == 0 {
		return asksForAFact{}.Decide(ctx, request)
	}
	return always(&gavelv1.Decision{Allowed: request.GetFacts()[0].GetFound() != nil, Charges: []*gavelv1.Charge{{}}}).Decide(ctx, request)
}

func TestAMissingPermissionIsAwaitedOnlyWhileThePoliciesChange(t *testing.T) {
	ledgerForbidden := &effects.Refusal{Code: effects.CodeUnavailable}
	for name, test := range map[string]struct {
		changing, allowed bool
		reads             forbiddenAtFirst
		ledger            outcomes
	}{
		"a read that is granted late":    {true, true, 2, outcomes{nil}},
		"a write that is granted late":   {true, true, 0, outcomes{ledgerForbidden, nil}},
		"a read that is never granted":   {true, false, 1000, outcomes{nil}},
		"a read while nothing changes":   {false, false, 1, outcomes{nil}},
		"a write while nothing changes":  {false, false, 0, outcomes{ledgerForbidden, nil}},
		"a full quota is not waited out": {true, false, 0, outcomes{&effects.Refusal{Message: "full"}, nil}},
	} {
		t.Run(name, func(t *testing.T) {
			url := serve(t, nil, Options{
				Client: gavel.NewClient(needsAFact{}, &test.reads), Ledger: &test.ledger,
				PoliciesAreChanging: func(context.Context) bool { return test.changing },
			}).URL + ValidatePath
			if !test.allowed {
				url += "?timeout=2s"
			}
			if got, failure := postPod(t, url); got == nil || got.Allowed != test.allowed {
				t.Errorf("got %v %s", got, failure)
			}
		})
	}
}
