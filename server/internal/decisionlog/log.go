// Package decisionlog writes decisions down, redacted, without ever making one wait.
package decisionlog

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/internal/kube/redact"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	maxQueuedRecords = 10_000
	maxQueuedBytes   = 64 << 20
	// linger lets records gather: waking the writer for each one would cost more than writing it.
	linger = 50 * time.Millisecond
	// closeGrace bounds the wait for an output that has stopped taking data.
	closeGrace = 5 * time.Second
)

// Options configure a Log.
type Options struct {
	// Output gets whole lines. The Log closes it.
	Output io.WriteCloser
	// AllowedShare is the share of allowed decisions to keep, from 0 to 1. The others are all kept.
	AllowedShare float64
	Redact       []redact.Path
	Logger       *zap.Logger
	Metrics      prometheus.Registerer
}

// Log is safe for concurrent use.
type Log struct {
	options Options
	metrics metrics
	// wake holds a token while there are entries that the writer has not been told of.
	wake          chan struct{}
	closing, done chan struct{}
	close         func() error

	mutex sync.Mutex
	queue []entry
	// The entries that the writer is busy with count too.
	heldRecords, heldBytes int
	closed                 bool
}

type entry struct {
	revision  string
	set       *gavelv1.DescribeResponse
	phase     gavelv1.Phase
	admission *gavelv1.Admission
	facts     []*gavelv1.Fact
	decision  *gavelv1.Decision
	bytes     int
}

type metrics struct {
	written, queueFull, writeFailed prometheus.Counter
}

// New starts the writer, which runs until Close.
func New(options Options) *Log {
	factory := promauto.With(options.Metrics)
	dropped := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "gavel_decision_log_dropped_total", Help: "Decisions that belonged in the decision log and were lost, by cause.",
	}, []string{"reason"})
	log := &Log{
		options: options, wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
		metrics: metrics{
			written:     factory.NewCounter(prometheus.CounterOpts{Name: "gavel_decision_log_records_total", Help: "Records written to the decision log."}),
			queueFull:   dropped.WithLabelValues("queue_full"),
			writeFailed: dropped.WithLabelValues("write_failed"),
		},
	}
	log.close = sync.OnceValue(log.drain)
	go log.run()
	return log
}

// Add queues a decision that the policy set made, or drops it. The facts must never change.
func (l *Log) Add(revision string, set *gavelv1.DescribeResponse, request *gavelv1.DecideRequest, decision *gavelv1.Decision) {
	if decision.GetAllowed() && rand.Float64() >= l.options.AllowedShare {
		return
	}
	// The copies share their strings, so they are cheap, and the caller stays free to change its own.
	added := entry{
		revision: revision, set: set, phase: request.GetPhase(), bytes: proto.Size(request) + proto.Size(decision),
		admission: proto.CloneOf(request.GetAdmission()), facts: slices.Clone(request.GetFacts()), decision: proto.CloneOf(decision),
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.closed || l.heldRecords >= maxQueuedRecords || l.heldBytes+added.bytes > maxQueuedBytes {
		l.metrics.queueFull.Inc()
		return
	}
	l.heldRecords, l.heldBytes = l.heldRecords+1, l.heldBytes+added.bytes
	if l.queue = append(l.queue, added); len(l.queue) == 1 {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

func (l *Log) run() {
	defer close(l.done)
	output := &writer{Options: &l.options, metrics: &l.metrics}
	var batch []entry
	for last := false; !last; {
		select {
		case <-l.wake:
			time.Sleep(linger)
		case <-l.closing:
			last = true
		}
		l.mutex.Lock()
		batch, l.queue = l.queue, batch[:0]
		l.mutex.Unlock()

		bytes := 0
		for i := range batch {
			output.write(&batch[i])
			bytes += batch[i].bytes
		}
		output.flush()
		clear(batch)

		l.mutex.Lock()
		l.heldRecords, l.heldBytes = l.heldRecords-len(batch), l.heldBytes-bytes
		l.mutex.Unlock()
	}
}

// Close writes what is queued. Later calls return the first one's result.
func (l *Log) Close() error { return l.close() }

func (l *Log) drain() error {
	l.mutex.Lock()
	l.closed = true
	l.mutex.Unlock()
	close(l.closing)
	select {
	case <-l.done:
		return l.options.Output.Close()
	case <-time.After(closeGrace):
		return errors.New("the decision log's output is stalled, so its last records are lost")
	}
}
