package ledger

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// serverIsDown reports a failure of this replica's own server, which says nothing about any quota or claim.
func serverIsDown(err error) bool { return status.Code(err) == codes.Unavailable }

// meter asks the server what a stored object holds.
type meter struct{ client *gavel.Client }

// measure fails if any rule does: a partial answer would free what is still in use.
func (m meter) measure(ctx context.Context, from resource, stored object, known []*gavelv1.Fact) (gavel.Result, error) {
	result, err := m.client.Decide(ctx, &gavelv1.DecideRequest{
		Phase: gavelv1.Phase_PHASE_MEASURE,
		Facts: known,
		Admission: admissions.Write{
			Resource: from.GroupVersionResource, Kind: from.kind, Namespace: stored.Namespace, Name: stored.Name, Object: stored.json,
		}.Admission(),
	})
	if err != nil {
		return result, fmt.Errorf("measuring %s %s/%s: %w", from.kind, stored.Namespace, stored.Name, err)
	}
	for _, finding := range result.Decision.GetFindings() {
		if finding.GetFailed() {
			return result, fmt.Errorf("rule %s could not measure %s %s/%s: %s",
				finding.GetRule(), from.kind, stored.Namespace, stored.Name, finding.GetMessage())
		}
	}
	return result, nil
}

func (r resource) wireKind() *gavelv1.Kind {
	return &gavelv1.Kind{ApiVersion: r.GroupVersion().String(), Kind: r.kind}
}
