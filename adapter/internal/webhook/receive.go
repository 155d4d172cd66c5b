package webhook

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/gavel-policy/gavel/internal/grpc/grpctuning"
	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// smallBytes of every review are read before it takes any share of the limits. So a sender that
	// trickles holds nothing, and usual reviews never queue behind large ones.
	smallBytes = 64 << 10
	// A sender is cut off unless each paceBytes, or the end, come within paceTime.
	paceBytes = 256 << 10
	paceTime  = 3 * time.Second
	// maxDiscardedBytes of a refused review are read, since a sender reads no answer while it writes.
	maxDiscardedBytes = 4 * gavelv1.MaxMessageBytes
)

var errOutOfTime = errors.New("out of time")

var smallBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// receive reads a review within the limits. With a refusal it still returns whom to answer.
// The caller calls release, in every case, when it has done with the review.
func (h *Handler) receive(ctx context.Context, queue *queue, w http.ResponseWriter, r *http.Request) (_ review.Review, release func(), _ error) {
	release = func() {}
	body := &pacedReader{ctx: ctx, body: r.Body, connection: http.NewResponseController(w)}
	buffer := smallBuffers.Get().(*bytes.Buffer)
	defer smallBuffers.Put(buffer)
	buffer.Reset()

	_, err := buffer.ReadFrom(io.LimitReader(body, smallBytes+1))
	if err == nil && buffer.Len() > smallBytes {
		size := r.ContentLength
		if size < 0 {
			size = gavelv1.MaxMessageBytes
		}
		if size > gavelv1.MaxMessageBytes {
			return body.discard(buffer), release, tooLarge("the review")
		}
		share := min(size, h.options.MaxBytes)
		err = queue.take(ctx, h.bytes, share)
		body.owed = 0 // The wait was not the sender's fault.
		if err != nil {
			return body.discard(buffer), release, queue.outOfTime("too many bytes of reviews are in flight")
		}
		h.inFlight.bytes.Add(float64(share))
		release = func() {
			h.inFlight.bytes.Sub(float64(share))
			h.bytes.Release(share)
		}
		buffer = bytes.NewBuffer(append(make([]byte, 0, size+1+bytes.MinRead), buffer.Bytes()...))
		_, err = buffer.ReadFrom(io.LimitReader(body, size+1-int64(buffer.Len())))
	}
	switch {
	case buffer.Len() > gavelv1.MaxMessageBytes:
		return body.discard(buffer), release, tooLarge("the review")
	case errors.Is(err, errOutOfTime):
		release()
		const cause = "the review's time ran out while it was being read"
		if queue.waited {
			return body.discard(buffer), func() {}, queue.outOfTime(cause)
		}
		return body.discard(buffer), func() {}, busy(cause)
	case errors.Is(err, os.ErrDeadlineExceeded):
		w.Header().Set("Connection", "close")
		return salvage(buffer), release, busy("the review arrived too slowly")
	case err != nil:
		return salvage(buffer), release, malformed(err.Error())
	}
	queue.large = buffer.Len() > grpctuning.StreamWindowBytes
	request, err := review.Parse(buffer.Bytes())
	if err != nil {
		return request, release, malformed(err.Error())
	}
	return request, release, nil
}

// salvage reads a refused review, keeping only what the answer must echo.
func salvage(text io.Reader) review.Review {
	var found review.Salvage
	_, _ = io.Copy(&found, text) // The refusal stands either way.
	return found.Review()
}

// pacedReader fails when the sender is too slow, or when the review's time is up.
type pacedReader struct {
	ctx        context.Context
	body       io.Reader
	connection *http.ResponseController
	// owed is what must still arrive before the read deadline.
	owed  int
	ended bool
}

func (p *pacedReader) Read(into []byte) (int, error) {
	// net/http lifts the deadline when the body ends. Another would cancel the request.
	if p.ended {
		return 0, io.EOF
	}
	if p.owed <= 0 {
		if errors.Is(p.ctx.Err(), context.DeadlineExceeded) {
			return 0, errOutOfTime
		}
		p.owed = paceBytes
		if err := p.connection.SetReadDeadline(time.Now().Add(paceTime)); err != nil {
			return 0, err
		}
	}
	n, err := p.body.Read(into)
	p.owed -= n
	p.ended = errors.Is(err, io.EOF)
	return n, err
}

// discard salvages a review of which only the start has been read.
func (p *pacedReader) discard(start io.Reader) review.Review {
	// The review's own deadline may be why it was refused.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), maxTimeout)
	defer cancel()
	p.ctx = ctx
	return salvage(io.MultiReader(start, io.LimitReader(p, maxDiscardedBytes)))
}
