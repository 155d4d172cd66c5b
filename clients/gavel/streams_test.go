package gavel_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// echoServer answers with the request's name as the revision, and counts what it is asked.
type echoServer struct {
	gavelv1.UnimplementedDecisionServiceServer
	// streamErr, when set, ends each stream after streamAnswers answers.
	streamErr     error
	streamAnswers int

	calls, streams, open, cancelled, panics atomic.Int32
	last                                    atomic.Pointer[gavelv1.DecideRequest]
}

func (s *echoServer) answer(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	s.last.Store(request)
	switch name := request.GetAdmission().GetName(); name {
	case "invalid":
		return nil, status.Error(codes.InvalidArgument, name)
	case "panic":
		s.panics.Add(1)
		return nil, status.Error(codes.Internal, "the server panicked; see its log")
	case "slow":
		select {
		case <-ctx.Done():
			s.cancelled.Add(1)
		case <-time.After(5 * time.Second):
		}
		fallthrough
	default:
		return &gavelv1.DecideResponse{Revision: name}, nil
	}
}

func (s *echoServer) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	s.calls.Add(1)
	return s.answer(ctx, request)
}

func (s *echoServer) DecideStream(stream gavelv1.DecisionService_DecideStreamServer) error {
	s.streams.Add(1)
	s.open.Add(1)
	defer s.open.Add(-1)
	for answered := 0; s.streamErr == nil || answered < s.streamAnswers; answered++ {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		response, err := s.answer(stream.Context(), request)
		if err != nil {
			return err
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
	return s.streamErr
}

type ask func(ctx context.Context, name string) error

// withStreams connects to the server in memory, on a fake clock.
func withStreams(t *testing.T, service *echoServer, test func(*testing.T, ask)) {
	synctest.Test(t, func(t *testing.T) {
		listener, server := bufconn.Listen(1<<20), grpc.NewServer()
		gavelv1.RegisterDecisionServiceServer(server, service)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		connection, err := gavel.Dial("passthrough:///memory", gavel.DialOptions{Streams: true, GRPC: []grpc.DialOption{
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
		}})
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
		test(t, func(ctx context.Context, name string) error {
			request := &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Name: name}, Explain: true}
			response, err := connection.Decide(ctx, request)
			if request.GetTimeout() != nil {
				t.Error("the caller's request was changed")
			}
			if err == nil && response.GetRevision() != name {
				t.Errorf("%s got the answer to %s", name, response.GetRevision())
			}
			return err
		})
	})
}

func mustAsk(t *testing.T, ask ask, names ...string) {
	t.Helper()
	for _, name := range names {
		if err := ask(t.Context(), name); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func (s *echoServer) want(t *testing.T, streams, open, calls int32) {
	t.Helper()
	synctest.Wait()
	if got, want := [3]int32{s.streams.Load(), s.open.Load(), s.calls.Load()}, [3]int32{streams, open, calls}; got != want {
		t.Errorf("streams, open streams and unary calls: got %v, want %v", got, want)
	}
}

func TestAStreamIsReusedAndThenClosed(t *testing.T) {
	server := new(echoServer)
	withStreams(t, server, func(t *testing.T, ask ask) {
		mustAsk(t, ask, "a", "b", "c")
		server.want(t, 1, 1, 0)
		time.Sleep(2 * time.Second)
		server.want(t, 1, 0, 0)
	})
}

func TestASlowRequestHoldsUpNoOtherAndOutlastsItsStream(t *testing.T) {
	server := new(echoServer)
	withStreams(t, server, func(t *testing.T, ask ask) {
		var callers sync.WaitGroup
		callers.Go(func() { mustAsk(t, ask, "slow") })
		synctest.Wait()
		started := time.Now()
		for i := range 20 {
			mustAsk(t, ask, fmt.Sprint(i))
		}
		if time.Since(started) > 0 {
			t.Error("they waited")
		}
		callers.Wait()
		server.want(t, 2, 0, 0)
	})
}

func TestADeadlineCancelsTheServersWorkAndItsAnswerReachesNoOther(t *testing.T) {
	server := new(echoServer)
	withStreams(t, server, func(t *testing.T, ask ask) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if err := ask(ctx, "slow"); status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("got %v", err)
		}
		mustAsk(t, ask, "next")
		if server.want(t, 2, 1, 0); server.cancelled.Load() != 1 {
			t.Error("the server worked on")
		}
	})
}

func TestEachRequestCarriesItsOwnDeadline(t *testing.T) {
	server := new(echoServer)
	withStreams(t, server, func(t *testing.T, ask ask) {
		for _, timeout := range []time.Duration{time.Minute, time.Millisecond} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			err := ask(ctx, "a")
			cancel()
			if got := server.last.Load(); err != nil || got.GetTimeout().AsDuration() != timeout || !got.GetExplain() {
				t.Errorf("with %v left, the server got %v: %v", timeout, got, err)
			}
		}
		if mustAsk(t, ask, "b"); server.last.Load().GetTimeout() != nil {
			t.Errorf("with no deadline, the server got %v", server.last.Load())
		}
		server.want(t, 1, 1, 0)
	})
}

func TestARequestThatPanickedTheServerIsSentOnce(t *testing.T) {
	server := new(echoServer)
	withStreams(t, server, func(t *testing.T, ask ask) {
		mustAsk(t, ask, "a")
		for _, stream := range []string{"reused", "new"} {
			if err, sent := ask(t.Context(), "panic"), server.panics.Swap(0); status.Code(err) != codes.Internal || sent != 1 {
				t.Errorf("on a %s stream it was sent %d times: %v", stream, sent, err)
			}
		}
	})
}

func TestAnInvalidRequestIsSentOnce(t *testing.T) {
	server := new(echoServer)
	withStreams(t, server, func(t *testing.T, ask ask) {
		if err := ask(t.Context(), "invalid"); status.Code(err) != codes.InvalidArgument {
			t.Errorf("got %v", err)
		}
		mustAsk(t, ask, "next")
		server.want(t, 2, 1, 0)
	})
}

func TestAStreamThatBrokeWhileIdleFailsNoRequest(t *testing.T) {
	server := &echoServer{streamErr: status.Error(codes.Unavailable, "restarting"), streamAnswers: 1}
	withStreams(t, server, func(t *testing.T, ask ask) {
		mustAsk(t, ask, "a", "b")
		server.want(t, 1, 0, 1)
	})
}

func TestARequestThatWasNeverSentIsSentWhateverEndedItsStream(t *testing.T) {
	server := &echoServer{streamErr: status.Error(codes.Internal, "a proxy reset the stream"), streamAnswers: 1}
	withStreams(t, server, func(t *testing.T, ask ask) {
		mustAsk(t, ask, "a")
		synctest.Wait()
		mustAsk(t, ask, "b")
		server.want(t, 1, 0, 1)
	})
}

func TestAServerWithoutStreamsIsCalledAndLaterTriedAgain(t *testing.T) {
	server := &echoServer{streamErr: status.Error(codes.Unimplemented, "unknown method")}
	withStreams(t, server, func(t *testing.T, ask ask) {
		mustAsk(t, ask, "a", "b", "c")
		server.want(t, 1, 0, 3)
		time.Sleep(2 * time.Minute)
		mustAsk(t, ask, "d")
		server.want(t, 2, 0, 4)
	})
}
