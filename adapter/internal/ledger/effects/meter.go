package effects

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// ServerIsDown reports a failure of this replica's own server, which says nothing about any quota or claim.
func ServerIsDown(err error) bool { return status.Code(err) == codes.Unavailable }

// Meter asks the server what a stored object holds.
type Meter struct{ Client *gavel.Client }

// Measure fails if any rule does: a partial answer would free what is still in use.
func (m Meter) Measure(ctx context.Context, from kinds.Resource, stored storage.Object, known []*gavelv1.Fact) (gavel.Result, error) {
	result, err := m.Client.Decide(ctx, &gavelv1.DecideRequest{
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
		if finding.GetFailed() {
			return result, fmt.Errorf("rule %s could not measure %s %s/%s: %s",
				finding.GetRule(), from.Kind, stored.Namespace, stored.Name, finding.GetMessage())
		}
	}
	return result, nil
}
