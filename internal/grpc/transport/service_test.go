package transport

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// stuckDecider works until it is stopped, or panics if it is asked to explain.
type stuckDecider struct {
	Decider
	calls atomic.Int32
}

func (d *stuckDecider) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	if d.calls.Add(1); request.GetExplain() {
		panic("on purpose")
	}
	select {
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	case <-time.After(time.Hour):
		return &gavelv1.DecideResponse{}, nil
	}
}

// withStreams serves in memory, on a fake clock. Each request is sent on a stream that has no deadline.
func withStreams(t *testing.T, test func(t *testing.T, decider *stuckDecider, send func(*gavelv1.DecideRequest) error)) {
	synctest.Test(t, func(t *testing.T) {
		listener, decider := bufconn.Listen(1<<20), new(stuckDecider)
		options := Options{Health: health.NewServer(), Logger: zap.NewNop(), MaxInFlightRequests: 1, MaxInFlightBytes: 1 << 20}
		go func() { _ = Serve(t.Context(), listener, decider, options) }()
		connection, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
		test(t, decider, func(request *gavelv1.DecideRequest) error {
			stream, err := gavelv1.NewDecisionServiceClient(connection).DecideStream(t.Context())
			if err != nil {
				return err
			}
			_ = stream.Send(request) // Recv says why it failed.
			_, err = stream.Recv()
			return err
		})
	})
}

func TestATimeoutStopsTheWork(t *testing.T) {
	withStreams(t, func(t *testing.T, _ *stuckDecider, send func(*gavelv1.DecideRequest) error) {
		started := time.Now()
		err := send(&gavelv1.DecideRequest{Timeout: durationpb.New(time.Second)})
		if took := time.Since(started); status.Code(err) != codes.DeadlineExceeded || took != time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	})
}

func TestATimeoutEndsTheWaitForATurn(t *testing.T) {
	withStreams(t, func(t *testing.T, decider *stuckDecider, send func(*gavelv1.DecideRequest) error) {
		go func() { _ = send(&gavelv1.DecideRequest{}) }()
		synctest.Wait()
		if err := send(&gavelv1.DecideRequest{Timeout: durationpb.New(time.Second)}); status.Code(err) != codes.Unavailable || decider.calls.Load() != 1 {
			t.Errorf("got %v, with %d requests judged", err, decider.calls.Load())
		}
	})
}

func TestAPanicIsAnInternalErrorAndFreesItsRoom(t *testing.T) {
	withStreams(t, func(t *testing.T, _ *stuckDecider, send func(*gavelv1.DecideRequest) error) {
		for range 2 {
			if err := send(&gavelv1.DecideRequest{Explain: true}); status.Code(err) != codes.Internal {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestAGRPCThatTellsNoSizeIsLoggedAsAnError(t *testing.T) {
	core, logs := observer.New(zap.ErrorLevel)
	bounds, judged := newInFlight(Options{Logger: zap.New(core), MaxInFlightRequests: 1, MaxInFlightBytes: 1}), 0
	for range 2 {
		// This context holds no stream of grpc-go's.
		_, _ = bounds.admit(t.Context(), func(any) error { return nil }, new(gavelv1.DecideRequest), func(context.Context, any) (any, error) {
			judged++
			return nil, nil
		})
	}
	if judged != 2 || logs.FilterMessageSnippet("does not tell a message's size").Len() != 1 {
		t.Errorf("judged %d, and logged %v", judged, logs.All())
	}
}
