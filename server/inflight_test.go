package server_test

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// stallingConn sends only so many bytes, until it is told to go on.
type stallingConn struct {
	net.Conn
	left            int
	stalled, resume chan struct{}
}

func (c *stallingConn) Write(data []byte) (int, error) {
	if c.left >= 0 {
		if c.left -= len(data); c.left < 0 {
			close(c.stalled)
			<-c.resume
		}
	}
	return c.Conn.Write(data)
}

func TestLargeCallsWaitUnreadWhileSmallOnesGoOn(t *testing.T) {
	options := optionsFor(t, rule("r", ""))
	options.MaxInFlightRequests, options.MaxInFlightBytes = 1, 3<<20
	_, connection := serve(t, options)
	decide := func(over *grpc.ClientConn, size int, timeout time.Duration, options ...grpc.CallOption) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		_, err := gavelv1.NewDecisionServiceClient(over).Decide(ctx, configMapOfSize(size), options...)
		return err
	}

	// A sender gets this far past its window only when the server has begun to read.
	stalling := &stallingConn{left: 1 << 20, stalled: make(chan struct{}), resume: make(chan struct{})}
	slow, err := grpc.NewClient(connection.Target(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (_ net.Conn, err error) {
			stalling.Conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
			return stalling, err
		}))
	if err != nil {
		t.Fatal(err)
	}
	defer slow.Close()
	first := make(chan error, 1)
	go func() { first <- decide(slow, 2<<20, time.Minute) }()
	select {
	case <-stalling.stalled:
	case err := <-first:
		t.Fatalf("the first call did not stall: %v", err)
	}

	if err := decide(connection, 100, time.Minute); err != nil {
		t.Errorf("a small call: %v", err)
	}
	for name, options := range map[string][]grpc.CallOption{"plain": nil, "compressed": {grpc.UseCompressor(gzip.Name)}} {
		if code := status.Code(decide(connection, 2<<20, 300*time.Millisecond, options...)); code != codes.DeadlineExceeded && code != codes.Unavailable {
			t.Errorf("a %s large call with no room: %v", name, code)
		}
	}
	close(stalling.resume)
	if err := <-first; err != nil {
		t.Errorf("the first call: %v", err)
	}
	if err := decide(connection, 4<<20, time.Minute, grpc.UseCompressor(gzip.Name)); err != nil {
		t.Errorf("a call larger than all the room, alone: %v", err)
	}
}
