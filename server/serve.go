package server

import (
	"cmp"
	"context"
	"net"

	"github.com/gavel-policy/gavel/internal/grpc/transport"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The default bounds on the calls that are being judged. Parsed, JSON can take ten times its size.
const (
	DefaultMaxInFlightRequests = 256
	DefaultMaxInFlightBytes    = 32 << 20
)

// Serve answers gRPC calls and follows the policy files until ctx ends, then lets open calls finish.
// Call it once.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.watchFiles(ctx)
	var sync gavelv1.SyncServiceServer
	if s.options.SyncedPolicies != "" {
		sync = syncService{server: s}
		go s.watchSynced(ctx)
	}
	return transport.Serve(ctx, listener, s, transport.Options{
		Sync:   sync,
		Health: s.health, Logger: s.options.Logger, Metrics: s.options.Metrics, TLS: s.options.TLS, Tracing: s.options.Tracing,
		MaxInFlightRequests: cmp.Or(s.options.MaxInFlightRequests, DefaultMaxInFlightRequests),
		MaxInFlightBytes:    cmp.Or(s.options.MaxInFlightBytes, DefaultMaxInFlightBytes),
	})
}

// Drain makes the gRPC health service report NOT_SERVING. Calls are still answered.
func (s *Server) Drain() { s.health.Shutdown() }
