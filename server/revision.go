package server

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/internal/grpc/badrequest"
	"github.com/gavel-policy/gavel/internal/simulator/manifestcall"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/internal/engine"
	"github.com/gavel-policy/gavel/server/internal/policyset"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// revision is all that a reload replaces, at once. As a decider, it counts and logs nothing.
type revision struct {
	set          *policyset.Set
	description  *gavelv1.DescribeResponse
	observe      engine.Observer
	newest       loaded
	syncedDigest string
	// call is what every call about manifests starts from.
	call func() manifestcall.Call
}

func (r *revision) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	return r.decide(ctx, request, nil)
}

func (r *revision) decide(ctx context.Context, request *gavelv1.DecideRequest, observe engine.Observer) (*gavelv1.DecideResponse, error) {
	response, err := r.set.Engine.Decide(ctx, request, observe)
	switch {
	case errors.Is(err, engine.ErrInvalid):
		return nil, badrequest.Error(wire.FieldOf(err), err.Error())
	case err != nil:
		return nil, status.FromContextError(err).Err()
	}
	response.Revision, response.ClusterRevision = r.set.Revision, r.set.ClusterRevision
	if decision := response.GetDecision(); decision != nil {
		decision.Id = newDecisionID()
	}
	return response, nil
}

// newDecisionID has 48 bits: with 32, a busy day's log would hold many collisions.
func newDecisionID() string { return fmt.Sprintf("%012x", rand.Uint64()>>16) }

func (r *revision) Describe(_ context.Context, request *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	full := r.description
	response := &gavelv1.DescribeResponse{
		Revision: r.set.Revision, ClusterRevision: r.set.ClusterRevision,
		PolicyDigest: r.newest.digest, FolderDigests: r.newest.folderDigests, KubernetesVersion: full.GetKubernetesVersion(),
		Shadow: full.GetShadow(), HasPolicyFiles: full.GetHasPolicyFiles(),
	}
	if err := r.newest.err; err != nil {
		response.LoadError = err.Error()
	}
	if request.GetKnownRevision() != r.set.Revision {
		response.Interests, response.Reads, response.Prefetches = full.GetInterests(), full.GetReads(), full.GetPrefetches()
		response.Controllers, response.Warnings, response.Workloads = full.GetControllers(), full.GetWarnings(), full.GetWorkloads()
	}
	if request.GetDefinitions() {
		response.Definitions = r.set.Definitions
	}
	if request.GetExceptions() {
		response.Exceptions = r.set.Exceptions
	}
	return response, nil
}
