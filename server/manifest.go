package server

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/internal/grpc/badrequest"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/simulator/manifestcall"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// manifestRounds allows for the facts of a definition, of both phases, and of a workload's pods.
const manifestRounds = 16

// DecideRelease makes one round of judging manifests in order. Its decisions are not logged.
func (s *Server) DecideRelease(ctx context.Context, request *gavelv1.DecideReleaseRequest) (*gavelv1.DecideReleaseResponse, error) {
	serving := s.serving.Load()
	if serving == nil {
		return nil, s.unavailable()
	}
	call, supplied, err := serving.newCall(request, request.GetUser())
	if err != nil {
		return nil, err
	}
	response, err := call.DecideRelease(ctx, request)
	if needs := supplied.needs(ctx, request.GetLastRound()); needs != nil {
		return &gavelv1.DecideReleaseResponse{Revision: call.Policies.Description().GetRevision(), Needs: needs}, nil
	}
	return response, err
}

// decideManifest starts afresh in each round, so only the round that decides is logged.
func (s *Server) decideManifest(ctx context.Context, serving *revision, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	call, supplied, err := serving.newCall(request, request.GetAdmission().GetUser())
	if err != nil {
		return nil, err
	}
	var records []func()
	call.Options.Decided = func(phase *gavelv1.DecideRequest, decision *gavelv1.Decision) {
		decision = proto.CloneOf(decision)
		records = append(records, func() { s.record(serving, phase, decision) })
	}
	response, err := call.Decide(ctx, request)
	if needs := supplied.needs(ctx, request.GetLastRound()); needs != nil {
		return &gavelv1.DecideResponse{Revision: serving.set.Revision, Outcome: &gavelv1.DecideResponse_Needs{Needs: needs}}, nil
	}
	for _, record := range records {
		record()
	}
	return response, err
}

func (r *revision) newCall(request manifestcall.Request, user *gavelv1.User) (manifestcall.Call, *suppliedFacts, error) {
	options := simulator.Options{User: manifestcall.UserOf(user), Now: time.Now(), Explain: request.GetExplain()}
	if now := request.GetNow(); now != nil {
		if err := now.CheckValid(); err != nil {
			return manifestcall.Call{}, nil, badrequest.Error("now", err.Error())
		}
		options.Now = now.AsTime()
	}
	supplied, err := newSuppliedFacts(request.GetFacts())
	if err != nil {
		return manifestcall.Call{}, nil, err
	}
	call := r.call()
	call.Options, call.Remote = options, simulator.Remote{Facts: supplied}
	return call, supplied, nil
}

// prepareCalls puts off until the first manifest what only manifests need.
func (r *revision) prepareCalls() {
	r.call = sync.OnceValue(func() manifestcall.Call {
		policies, _ := simulator.Describe(context.Background(), r) // A revision always describes itself.
		return manifestcall.Call{Policies: policies, Objects: simulator.NewPolicyObjects(r.set.Definitions...)}
	})
}
