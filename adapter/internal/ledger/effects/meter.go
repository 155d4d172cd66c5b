package effects

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// A measure that takes probeAfter has the server asked whether it is there, which it has probeTimeout to answer.
	probeAfter   = 2 * time.Second
	probeTimeout = 3 * time.Second
)

var errFrozen = status.Error(codes.Unavailable, "the server does not answer")

// ServerIsDown reports a failure of this replica's own server, which says nothing about any quota or claim.
func ServerIsDown(err error) bool { return status.Code(err) == codes.Unavailable }

// Meter asks the server what a stored object holds.
type Meter struct {
	server gavel.Decider
	client *gavel.Client
}

// NewMeter answers from source what the server asks during a measure.
func NewMeter(server gavel.Decider, source facts.Source) Meter {
	return Meter{server, gavel.NewClient(server, source)}
}

// Measure fails if a rule that matters does: a partial answer would free what is still in use.
func (m Meter) Measure(ctx context.Context, from kinds.Resource, stored storage.Object, known []*gavelv1.Fact, matters func(rule string) bool) (gavel.Result, error) {
	result, err := m.decide(ctx, &gavelv1.DecideRequest{
		Phase: gavelv1.Phase_PHASE_MEASURE,
		Facts: known,
		Admission: admissions.Write{
			Resource: from.GroupResource().WithVersion(from.Version), Kind: from.Kind, Namespace: stored.Namespace, Name: stored.Name, Object: stored.JSON,
		}.Admission(),
	})
	if err != nil {
		return result, fmt.Errorf("measuring %s %s/%s: %w", from.Kind, stored.Namespace, stored.Name, err)
	}
	for _, finding := range result.Decision.GetFindings() {
		if finding.GetFailed() && matters(finding.GetRule()) {
			return result, fmt.Errorf("rule %s could not measure %s %s/%s: %s",
				finding.GetRule(), from.Kind, stored.Namespace, stored.Name, finding.GetMessage())
		}
	}
	return result, nil
}

// decide tells a slow rule, which would be as slow on any replica, from a frozen server, whose connection stays open.
func (m Meter) decide(ctx context.Context, request *gavelv1.DecideRequest) (gavel.Result, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(probeAfter, func() {
		for alive := true; alive; alive = trigger.Sleep(ctx, probeAfter) {
			probe, cancel := context.WithTimeout(ctx, probeTimeout)
			_, err := m.server.Describe(probe, &gavelv1.DescribeRequest{})
			if cancel(); err != nil {
				giveUp(errFrozen)
			}
		}
	}).Stop()
	result, err := m.client.Decide(ctx, request)
	if err != nil && errors.Is(context.Cause(ctx), errFrozen) {
		err = errFrozen
	}
	return result, err
}
