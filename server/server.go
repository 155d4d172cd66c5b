// Package server is the decision service: a policy set behind Decide and Describe, in process or over gRPC.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"google.golang.org/grpc/health"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/internal/grpc/transport"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/decisionlog"
	"github.com/gavel-policy/gavel/server/internal/policyfiles"
	"github.com/gavel-policy/gavel/server/internal/policyset"
)

// NamespaceLimits are what the platform allows one namespace's own policies. A zero field has its default.
type NamespaceLimits = policyapi.Limits

// Options configure a Server. Only Policies or SyncedPolicies is required.
type Options struct {
	// Policies are files and folders.
	Policies []string
	// FallbackPolicies serve if Policies do not load at the start, and until they do. That counts as a failed reload.
	FallbackPolicies []string
	// SyncedPolicies is the folder to which an adapter syncs a cluster's policy objects. Until it has,
	// the server is not Ready, and answers every call with Unavailable.
	SyncedPolicies string
	// NamespaceLimits bound the NamespacedRules and NamespacedExceptions, in files too.
	NamespaceLimits NamespaceLimits
	// Shadow names the languages whose policies are judged and recorded, but deny, warn and change nothing.
	Shadow []string
	// Now is the time from which the limit on a NamespacedException's expiry counts. Zero: the present.
	Now time.Time
	// Modules need not list Kubernetes' admission policies, which are always there.
	Modules []rules.Module
	CEL     rules.CELOptions
	// Audit says that only stored objects will be judged. A language may have other policies for those.
	Audit bool
	// Controllers are the users whose writes may be excused through their owners. "kube-controller-manager"
	// stands for all of its users, and is the default.
	Controllers []string
	// Strict refuses another engine's policies, and any conflict of versions. Without it, those that an earlier
	// release served load with a warning, so that an upgrade cannot take a webhook down.
	Strict bool
	// Version identifies the build. It is part of the revision.
	Version string
	Logger  *zap.Logger
	Metrics prometheus.Registerer
	// DecisionLog, when set, calls for Close.
	DecisionLog DecisionLogOptions

	// TLS, when nil, makes Serve speak plain text.
	TLS *tls.Config
	// Tracing, when set, continues the caller's trace down to each rule.
	Tracing trace.TracerProvider
	// ReloadInterval is how often Serve looks at the files. Zero: DefaultReloadInterval.
	ReloadInterval time.Duration
	// MaxInFlightRequests and MaxInFlightBytes bound the calls that Serve judges at once.
	// Zero: DefaultMaxInFlightRequests and DefaultMaxInFlightBytes.
	MaxInFlightRequests int
	MaxInFlightBytes    int64
}

// Server judges admissions. It is a gavel.Decider, and is safe for concurrent use.
type Server struct {
	options Options
	metrics *metrics
	health  *health.Server
	log     *decisionlog.Log // nil unless decisions are recorded
	// serving is nil until the synced policies are there.
	serving atomic.Pointer[revision]
	files   *policyfiles.Files

	// reloading guards the rest, and orders the changes to serving.
	reloading sync.Mutex
	// lastGood is what the files last gave, and newest what came of reading them last.
	lastGood *policyset.Set
	newest   loaded
	synced   syncedFolder
	// checking bounds the objects that are being compiled for CheckObject.
	checking chan struct{}
	// checkingIn has a semaphore of one for each namespace.
	checkingIn sync.Map
}

// New loads the policy set. A bad or empty one is an error that lists every mistake.
func New(options Options) (*Server, error) {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	server := &Server{options: options, metrics: newMetrics(), health: health.NewServer(), files: policyfiles.New(options.Policies)}
	if options.Metrics != nil && options.CEL.Evaluated == nil {
		server.options.CEL.Evaluated = server.metrics.countEvaluation
	}
	newest := server.load()
	first := newest
	if first.set == nil && len(options.FallbackPolicies) > 0 {
		first.set, _, _ = policyset.Load(policyfiles.New(options.FallbackPolicies), server.options.loading()) // The mistakes to mend are those in Policies.
	}
	if first.set == nil {
		return nil, newest.err
	}
	var err error
	if server.log, err = openDecisionLog(&options); err != nil {
		return nil, err
	}
	// Only now, so that a caller can try again with the same registry.
	server.metrics.register(options.Metrics)
	transport.SetHealth(server.health, false)
	server.lastGood, server.checking = first.set, make(chan struct{}, maxChecks)
	server.synced.read(options.SyncedPolicies)
	if server.newest = newest; newest.set == nil {
		server.reloaded(newest)
	}
	server.install()
	return server, nil
}

// Decide makes one round of a decision.
func (s *Server) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	serving := s.serving.Load()
	if serving == nil {
		return nil, s.unavailable()
	}
	if request.GetManifest() {
		return s.decideManifest(ctx, serving, request)
	}
	if request.GetNow() == nil {
		request = &gavelv1.DecideRequest{
			Admission: request.GetAdmission(), Phase: request.GetPhase(), Facts: request.GetFacts(),
			LastRound: request.GetLastRound(), Explain: request.GetExplain(), Now: timestamppb.Now(),
		}
	}
	observe := serving.observe
	if request.GetPhase() == gavelv1.Phase_PHASE_MEASURE {
		observe = nil
	}
	response, err := serving.decide(ctx, request, observe)
	if err == nil {
		s.record(serving, request, response.GetDecision())
	}
	return response, err
}

// record counts a round, and logs its decision if it has one.
func (s *Server) record(serving *revision, request *gavelv1.DecideRequest, decision *gavelv1.Decision) {
	if decision != nil && s.log != nil && request.GetPhase() != gavelv1.Phase_PHASE_MEASURE {
		s.log.Add(serving.set.Revision, serving.description, request, decision)
	}
	s.metrics.countRound(request.GetPhase(), decision)
}

// Describe outlines the policy set that is serving.
func (s *Server) Describe(ctx context.Context, request *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	serving := s.serving.Load()
	if serving == nil {
		return nil, s.unavailable()
	}
	return serving.Describe(ctx, request)
}
