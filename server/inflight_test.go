package server_test

import (
	"context"
	"crypto/rand"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

// pausingConn calls pause after each so many bytes that it sends.
type pausingConn struct {
	net.Conn
	every, sent int
	pause       func()
}

func (c *pausingConn) Write(data []byte) (int, error) {
	if c.sent += len(data); c.sent > c.every {
		c.sent = 0
		c.pause()
	}
	return c.Conn.Write(data)
}

type dialFunc func(pauseEvery int, pause func()) *grpc.ClientConn

// withRoomFor3MiB serves in memory, on a fake clock, and judges one request at a time.
func withRoomFor3MiB(t *testing.T, test func(t *testing.T, healthy *grpc.ClientConn, dial dialFunc)) {
	options := optionsFor(t, rule("r", ""))
	options.MaxInFlightRequests, options.MaxInFlightBytes = 1, 3<<20
	decider, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		listener := bufconn.Listen(1 << 20)
		go func() { _ = decider.Serve(t.Context(), listener) }()
		dial := func(every int, pause func()) *grpc.ClientConn {
			connection, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
					conn, err := listener.DialContext(ctx)
					return &pausingConn{Conn: conn, every: every, pause: pause}, err
				}))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = connection.Close() })
			return connection
		}
		test(t, dial(0, func() {}), dial)
	})
}

func decideWithin(t *testing.T, timeout time.Duration, over *grpc.ClientConn, request *gavelv1.DecideRequest, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	_, err := gavelv1.NewDecisionServiceClient(over).Decide(ctx, request, options...)
	return err
}

func TestLargeCallsWaitUnreadWhileSmallOnesGoOn(t *testing.T) {
	withRoomFor3MiB(t, func(t *testing.T, healthy *grpc.ClientConn, dial dialFunc) {
		// A sender gets this far past its window only when the server has begun to read.
		resume, first := make(chan struct{}), make(chan error, 1)
		slow := dial(1<<20, func() { <-resume })
		go func() { first <- decideWithin(t, time.Minute, slow, configMapOfSize(2<<20)) }()
		synctest.Wait()

		if err := decideWithin(t, time.Millisecond, healthy, configMapOfSize(100)); err != nil {
			t.Errorf("a small call: %v", err)
		}
		for name, options := range map[string][]grpc.CallOption{"plain": nil, "compressed": {grpc.UseCompressor(gzip.Name)}} {
			err := decideWithin(t, 300*time.Millisecond, healthy, configMapOfSize(2<<20), options...)
			if code := status.Code(err); code != codes.DeadlineExceeded && code != codes.Unavailable {
				t.Errorf("a %s large call with no room: %v", name, code)
			}
		}
		close(resume)
		if err := <-first; err != nil {
			t.Errorf("the first call: %v", err)
		}
		if err := decideWithin(t, time.Minute, healthy, configMapOfSize(4<<20), grpc.UseCompressor(gzip.Name)); err != nil {
			t.Errorf("a call larger than all the room, alone: %v", err)
		}
	})
}

func TestASenderThatStallsLosesItsRoom(t *testing.T) {
	// Random text stays large when it is compressed.
	var text strings.Builder
	for text.Len() < 2<<20 {
		text.WriteString(rand.Text())
	}
	large := create(gavelv1.JSONObject(`{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"` + text.String() + `"}}`))
	for name, send := range map[string]func(*testing.T, *grpc.ClientConn) error{
		"unary": func(t *testing.T, over *grpc.ClientConn) error { return decideWithin(t, time.Hour, over, large) },
		"compressed": func(t *testing.T, over *grpc.ClientConn) error {
			return decideWithin(t, time.Hour, over, large, grpc.UseCompressor(gzip.Name))
		},
		"stream": func(t *testing.T, over *grpc.ClientConn) error {
			_, err := stream(t, over, []*gavelv1.DecideRequest{configMapOfSize(1), large})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRoomFor3MiB(t, func(t *testing.T, healthy *grpc.ClientConn, dial dialFunc) {
				resume, ended := make(chan struct{}), make(chan error, 1)
				stalling := dial(1<<20, func() { <-resume })
				go func() { ended <- send(t, stalling) }()
				synctest.Wait()
				if err := decideWithin(t, 4*time.Second, healthy, large); err != nil {
					t.Errorf("the call behind it: %v", err)
				}
				synctest.Wait()
				close(resume)
				if err := <-ended; status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "too slowly") {
					t.Errorf("the call that stalled: %v", err)
				}
			})
		})
	}
}

func TestASlowButSteadySenderIsAnswered(t *testing.T) {
	withRoomFor3MiB(t, func(t *testing.T, _ *grpc.ClientConn, dial dialFunc) {
		if err := decideWithin(t, time.Minute, dial(128<<10, func() { time.Sleep(time.Second) }), configMapOfSize(2<<20)); err != nil {
			t.Error(err)
		}
	})
}

func TestAnIdleStreamHoldsNoRoom(t *testing.T) {
	withRoomFor3MiB(t, func(t *testing.T, healthy *grpc.ClientConn, _ dialFunc) {
		idle, err := gavelv1.NewDecisionServiceClient(healthy).DecideStream(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			_ = idle.Send(configMapOfSize(2 << 20)) // Recv says why it failed.
			if _, err := idle.Recv(); err != nil {
				t.Errorf("the stream: %v", err)
			}
			if err := decideWithin(t, time.Millisecond, healthy, configMapOfSize(4<<20)); err != nil {
				t.Errorf("a call that needs all the room: %v", err)
			}
			time.Sleep(10 * time.Second)
		}
	})
}
