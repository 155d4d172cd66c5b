package gavel

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// streamLifetime is short, because a stream stays with one server and keeps it from stopping.
	streamLifetime = time.Second
	// unsupportedPause is how long no stream is tried after a server or proxy said that it has none.
	unsupportedPause = time.Minute
)

// streamPool lends each request a stream of its own, so none waits on another, and cancelling one
// cancels the server's work on it.
type streamPool struct {
	service gavelv1.DecisionServiceClient

	mu          sync.Mutex
	idle        []*stream
	unsupported bool
}

type stream struct {
	ctx    context.Context
	cancel context.CancelFunc
	// call is nil until the first request.
	call grpc.BidiStreamingClient[gavelv1.DecideRequest, gavelv1.DecideResponse]
	// expired is guarded by the pool's mutex.
	expired bool
}

// decide falls back on a unary call when the stream failed, but not when the request did: one that
// panicked a server would do so again.
func (p *streamPool) decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	s := p.take()
	if s == nil {
		return p.service.Decide(ctx, request)
	}
	keep := context.AfterFunc(ctx, s.cancel)
	response, sent, err := s.exchange(p.service, withTimeout(ctx, request))
	if keep() && err == nil {
		p.put(s)
	} else {
		s.cancel()
	}
	switch code := status.Code(err); {
	case err == nil:
		return response, nil
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case code == codes.Unimplemented:
		p.pause()
	case sent && code != codes.Unavailable && !errors.Is(err, io.EOF):
		return nil, err
	}
	return p.service.Decide(ctx, request)
}

// withTimeout puts the context's deadline into a shallow copy of the request, since the stream outlives it.
func withTimeout(ctx context.Context, request *gavelv1.DecideRequest) *gavelv1.DecideRequest {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return request
	}
	timed := new(gavelv1.DecideRequest)
	request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		timed.ProtoReflect().Set(field, value)
		return true
	})
	if left := time.Until(deadline); timed.GetTimeout() == nil || left < timed.GetTimeout().AsDuration() {
		timed.Timeout = durationpb.New(left)
	}
	return timed
}

func (s *stream) exchange(service gavelv1.DecisionServiceClient, request *gavelv1.DecideRequest) (_ *gavelv1.DecideResponse, sent bool, err error) {
	if s.call == nil {
		if s.call, err = service.DecideStream(s.ctx); err != nil {
			return nil, false, err
		}
	}
	sent = s.call.Send(request) == nil // If it fails the stream has ended, and Recv says why.
	response, err := s.call.Recv()
	return response, sent, err
}

// take gives nil while streams are not to be tried.
func (p *streamPool) take() *stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		s := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		return s
	}
	if p.unsupported {
		return nil
	}
	s := new(stream)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	time.AfterFunc(streamLifetime, func() { p.expire(s) })
	return s
}

func (p *streamPool) put(s *stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.expired {
		s.cancel()
	} else {
		p.idle = append(p.idle, s)
	}
}

// expire ends the stream now, or else after the request that it carries.
func (p *streamPool) expire(s *stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.expired = true
	if i := slices.Index(p.idle, s); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		s.cancel()
	}
}

func (p *streamPool) pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unsupported = true
	time.AfterFunc(unsupportedPause, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unsupported = false
	})
}
