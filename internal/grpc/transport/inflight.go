package transport

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"time"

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

const (
	// smallBytes can arrive before the server reads anything, so making them wait would save no memory.
	smallBytes = grpctuning.StreamWindowBytes
	// A sender that holds room is cut off unless each smallBytes, or the end, come within stallTime.
	// The progress of a compressed message cannot be seen, so all of it must.
	stallTime = 3 * time.Second
)

var (
	errBusy      = status.Error(codes.Unavailable, "the server has too much in flight; try again")
	errStalled   = status.Error(codes.Unavailable, "the request arrived too slowly; try again")
	errNoRequest = status.Error(codes.Internal, "the call ended without a request")
)

// inFlight makes a request wait, until its deadline, for room to be read and judged.
type inFlight struct {
	requests, bytes *semaphore.Weighted
	maxBytes        int64
	maxMessageBytes int64
	reportUnsized   func()
}

func newInFlight(options Options) *inFlight {
	return &inFlight{
		requests: semaphore.NewWeighted(int64(options.MaxInFlightRequests)),
		bytes:    semaphore.NewWeighted(options.MaxInFlightBytes),
		maxBytes: options.MaxInFlightBytes, maxMessageBytes: int64(options.MaxMessageBytes),
		reportUnsized: sync.OnceFunc(func() {
			options.Logger.Error("grpc-go " + grpc.Version + " does not tell a message's size, so every call counts as the largest " +
				"and streams are refused; build with the version in Gavel's go.mod")
		}),
	}
}

// admit reads the next message into request and has it judged, within the bounds.
func (f *inFlight) admit(ctx context.Context, recvMsg func(any) error, request any, judge grpc.UnaryHandler) (_ any, err error) {
	stream, size := f.sizedStream(ctx), f.maxMessageBytes
	if stream != nil {
		if size, err = f.readSize(ctx, stream); err != nil {
			return nil, err
		}
	}
	arrived := time.Now()
	// Small requests skip the queue for bytes, so that large ones cannot starve them.
	if share := min(size, f.maxBytes); size > smallBytes {
		if f.bytes.Acquire(ctx, share) != nil {
			return nil, errBusy
		}
		defer f.bytes.Release(share)
	}
	if stream != nil {
		err = readMessage(ctx, stream, int(size), request)
	} else {
		err = unlessStalled(func() error { return recvMsg(request) })
	}
	if err != nil {
		return nil, err
	}
	if timed, _ := request.(*gavelv1.DecideRequest); timed.GetTimeout() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, arrived.Add(timed.GetTimeout().AsDuration()))
		defer cancel()
		timed.Timeout = nil // It is no part of what is judged and recorded.
	}
	// A request counts once it has arrived, so that a sender who stalls keeps out no small ones.
	if f.requests.Acquire(ctx, 1) != nil {
		return nil, errBusy
	}
	defer f.requests.Release(1)
	return judge(ctx, request)
}

// transportStream is what grpc-go's stream can do beyond its documented interface. The public
// RecvMsg tells a size only once the message is in memory. Reserving the largest size before it
// would make small calls queue, and let an idle stream hold the whole budget.
type transportStream interface {
	RecvCompress() string
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// sizedStream returns the call's stream, or nil if that cannot tell a message's size, as when it is compressed.
func (f *inFlight) sizedStream(ctx context.Context) transportStream {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(transportStream)
	if !ok {
		f.reportUnsized()
	} else if cmp.Or(stream.RecvCompress(), encoding.Identity) != encoding.Identity {
		return nil
	}
	return stream
}

func (f *inFlight) readSize(ctx context.Context, stream transportStream) (int64, error) {
	var header [5]byte // A flag for compression, then the length.
	if err := stream.ReadMessageHeader(header[:]); errors.Is(err, io.EOF) {
		return 0, errNoRequest
	} else if err != nil {
		return 0, readError(ctx, err)
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > f.maxMessageBytes {
		return 0, status.Errorf(codes.ResourceExhausted, "the message has %d bytes, over the limit of %d MiB", size, f.maxMessageBytes>>20)
	}
	if header[0] != 0 {
		return 0, status.Error(codes.Internal, "the message is compressed, but the call names no encoding")
	}
	return size, nil
}

func readMessage(ctx context.Context, stream transportStream, size int, request any) (err error) {
	var message mem.BufferSlice
	if size <= smallBytes {
		message, err = stream.Read(size)
	} else {
		message, err = readPaced(stream, size)
	}
	if err == nil {
		defer message.Free()
		err = encoding.GetCodecV2(proto.Name).Unmarshal(message, request)
	}
	if err == nil || errors.Is(err, errStalled) {
		return err
	}
	return readError(ctx, err)
}

func readPaced(stream transportStream, size int) (message mem.BufferSlice, _ error) {
	for ; size > 0; size -= smallBytes {
		var part mem.BufferSlice
		if err := unlessStalled(func() (err error) {
			part, err = stream.Read(min(size, smallBytes))
			return err
		}); err != nil {
			message.Free()
			return nil, err
		}
		message = append(message, part...)
	}
	return message, nil
}

// unlessStalled leaves a read behind after stallTime. Only the end of the call can interrupt it.
func unlessStalled(read func() error) error {
	done := make(chan error, 1)
	go func() { done <- read() }()
	select {
	case err := <-done:
		return err
	case <-time.After(stallTime):
		return errStalled
	}
}

// readError gives the codes that gRPC would.
func readError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	return status.Errorf(codes.Internal, "reading the request: %v", err)
}
