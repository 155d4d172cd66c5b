package server

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/internal/grpc/grpctuning"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The default bounds on the calls that are being judged. Parsed, JSON can take ten times its size.
const (
	DefaultMaxInFlightRequests = 256
	DefaultMaxInFlightBytes    = 32 << 20
)

var (
	errBusy      = status.Error(codes.Unavailable, "the server has too much in flight; try again")
	errNoRequest = status.Error(codes.Internal, "the call ended without a request")
)

// inFlight makes a call of Decide wait, until its deadline, for room to be read and judged.
type inFlight struct {
	requests, bytes *semaphore.Weighted
	maxBytes        int64
	codec           encoding.CodecV2
}

func newInFlight(maxRequests int, maxBytes int64) *inFlight {
	maxBytes = cmp.Or(maxBytes, DefaultMaxInFlightBytes)
	return &inFlight{
		requests: semaphore.NewWeighted(int64(cmp.Or(maxRequests, DefaultMaxInFlightRequests))),
		bytes:    semaphore.NewWeighted(maxBytes), maxBytes: maxBytes, codec: encoding.GetCodecV2(proto.Name),
	}
}

// bound applies the bounds to a method. An interceptor could not apply them, since it is called
// only once the whole message is in memory.
func (f *inFlight) bound(unbounded grpc.MethodHandler) grpc.MethodHandler {
	return func(server any, ctx context.Context, read func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		size, read, err := f.announced(ctx, read)
		if err != nil {
			return nil, err
		}
		// Small calls skip the queue for bytes, so that large ones cannot starve them.
		if share := min(size, f.maxBytes); size > grpctuning.StreamWindowBytes {
			if f.bytes.Acquire(ctx, share) != nil {
				return nil, errBusy
			}
			defer f.bytes.Release(share)
		}
		// A call counts once it has arrived, so that a sender who stalls keeps out no small calls.
		var counted bool
		defer func() {
			if counted {
				f.requests.Release(1)
			}
		}()
		return unbounded(server, ctx, func(request any) error {
			if err := read(request); err != nil {
				return err
			}
			if counted = f.requests.Acquire(ctx, 1) == nil; !counted {
				return errBusy
			}
			return nil
		}, interceptor)
	}
}

// transportStream is what grpc-go's stream can do beyond its documented interface. Nothing else
// tells a message's size before it is read.
type transportStream interface {
	RecvCompress() string
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// sizedStream returns the call's stream, if that can tell a message's size. A compressed one cannot.
func sizedStream(ctx context.Context) (transportStream, bool) {
	stream, canTell := grpc.ServerTransportStreamFromContext(ctx).(transportStream)
	return stream, canTell && cmp.Or(stream.RecvCompress(), encoding.Identity) == encoding.Identity
}

// announced returns the size of a call's message, and what reads the message. Where the size cannot
// be known, the largest is assumed.
func (f *inFlight) announced(ctx context.Context, readWhole func(any) error) (size int64, read func(any) error, err error) {
	stream, sized := sizedStream(ctx)
	if !sized {
		return gavelv1.MaxMessageBytes, readWhole, nil
	}
	var header [5]byte // A flag for compression, then the length.
	if err := stream.ReadMessageHeader(header[:]); errors.Is(err, io.EOF) {
		return 0, nil, errNoRequest
	} else if err != nil {
		return 0, nil, unreadable(ctx, err)
	}
	if size = int64(binary.BigEndian.Uint32(header[1:])); size > gavelv1.MaxMessageBytes {
		return 0, nil, status.Errorf(codes.ResourceExhausted, "the message has %d bytes, over the limit of %d MiB", size, gavelv1.MaxMessageBytes>>20)
	}
	if header[0] != 0 {
		return 0, nil, status.Error(codes.Internal, "the message is compressed, but the call names no encoding")
	}
	return size, func(request any) error {
		message, err := stream.Read(int(size))
		if err != nil {
			return unreadable(ctx, err)
		}
		defer message.Free()
		if err := f.codec.Unmarshal(message, request); err != nil {
			return unreadable(ctx, err)
		}
		return nil
	}, nil
}

// unreadable gives the codes that gRPC would.
func unreadable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	return status.Errorf(codes.Internal, "reading the request: %v", err)
}
