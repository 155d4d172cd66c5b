package server

import (
	"cmp"
	"context"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The default bounds on the calls that are being judged.
const (
	DefaultMaxInFlightRequests = 256
	DefaultMaxInFlightBytes    = 64 << 20
)

// limitInFlight makes a call wait, until its deadline, for room to be parsed and judged.
func limitInFlight(maxRequests int, maxBytes int64) grpc.UnaryServerInterceptor {
	maxBytes = cmp.Or(maxBytes, DefaultMaxInFlightBytes)
	requests := semaphore.NewWeighted(int64(cmp.Or(maxRequests, DefaultMaxInFlightRequests)))
	bytes := semaphore.NewWeighted(maxBytes)
	busy := status.Error(codes.Unavailable, "the server has too much in flight; try again")
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		call, isDecision := request.(*gavelv1.DecideRequest)
		if !isDecision {
			return handle(ctx, request)
		}
		// Small calls skip the queue for bytes, so that large ones cannot starve them.
		admission := call.GetAdmission()
		if size := int64(len(admission.GetObject().GetJson()) + len(admission.GetOldObject().GetJson())); size > streamWindowBytes {
			if bytes.Acquire(ctx, min(size, maxBytes)) != nil {
				return nil, busy
			}
			defer bytes.Release(min(size, maxBytes))
		}
		if requests.Acquire(ctx, 1) != nil {
			return nil, busy
		}
		defer requests.Release(1)
		return handle(ctx, request)
	}
}
