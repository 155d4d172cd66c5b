package callers

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/internal/grpc/badrequest"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/simulator/manifestcall"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// decideAdmission judges a request that is no manifest, and so stands as it was sent.
func (c *call) decideAdmission(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	admission, options := request.GetAdmission(), c.Options
	if admission == nil {
		return nil, badrequest.Error("admission.object", "the admission has no object")
	}
	admission.User = options.User
	if c.guard != nil {
		if err := c.guard.authorizeAdmission(ctx, admission); err != nil {
			return nil, err
		}
	}
	result, err := options.Decide(c.Policies.Client().WithSource(simulator.UnreadAsUnknown(c.Remote.Facts)), ctx, &gavelv1.DecideRequest{
		Admission: admission, Phase: request.GetPhase(), Explain: options.Explain, Now: timestamppb.New(options.Now),
	})
	if err != nil {
		return nil, err
	}
	decision := result.Decision
	response := &gavelv1.DecideResponse{Revision: result.Revision, Outcome: &gavelv1.DecideResponse_Decision{Decision: decision}}
	if c.guard != nil && !c.guard.seesAll {
		shown := answer{findings: decision.GetFindings(), facts: result.Facts, mutated: decision.GetJsonPatch() != ""}
		if err := c.guard.withhold(ctx, &shown, func(*gavelv1.Finding) bool { return false }); err != nil {
			return nil, err
		}
		withholdEffects(decision)
		if decision.Findings = shown.findings; shown.noPatch != "" {
			decision.JsonPatch, response.Warnings = "", []string{shown.noPatch}
		}
	}
	manifestcall.Redact(decision, redact.For(admission, result.Facts, nil))
	return response, nil
}
