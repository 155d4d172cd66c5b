package replica

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	describeInterval = time.Second
	// describeSpacing is the least time between calls, as when balanced servers hold different revisions.
	describeSpacing = 50 * time.Millisecond
	describeTimeout = 5 * time.Second
)

// RevisionWatcher polls the server for the revision of its policy set. Set its fields before Run.
type RevisionWatcher struct {
	Client *gavel.Client
	// Prepare is given each new revision before anyone else can see it.
	Prepare func(*gavelv1.DescribeResponse)

	logger *zap.Logger
	// changed fires after a new revision, and when the server stops or starts answering.
	changed trigger.Trigger
	refresh trigger.Trigger
	// describing is held during a call.
	describing *semaphore.Weighted
	state      atomic.Pointer[serverState]
	answered   atomic.Pointer[time.Time]
}

type serverState struct {
	// description is the last one received, and err is from the last call.
	description *gavelv1.DescribeResponse
	err         error
	// firstSeen is when the revision appeared.
	firstSeen time.Time
}

var errNotAsked = errors.New("the server has not answered yet")

// NewRevisionWatcher returns a watcher that has seen no revision, and registers its metric.
func NewRevisionWatcher(logger *zap.Logger, metrics prometheus.Registerer) *RevisionWatcher {
	w := &RevisionWatcher{
		Prepare: func(*gavelv1.DescribeResponse) {}, logger: logger, changed: trigger.New(), refresh: trigger.New(), describing: semaphore.NewWeighted(1),
	}
	w.state.Store(&serverState{err: errNotAsked})
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "gavel_adapter_server_up", Help: "1 while the server answers."}, func() float64 {
		if _, err := w.latest(); err != nil {
			return 0
		}
		return 1
	})
	return w
}

// latest may return both an old description and the error that kept it from being renewed.
func (w *RevisionWatcher) latest() (*gavelv1.DescribeResponse, error) {
	state := w.state.Load()
	return state.description, state.err
}

// Revision is the last cluster revision that was prepared for.
func (w *RevisionWatcher) Revision() string { return policyapi.ClusterRevision(w.Description()) }

// Follow asks the server now.
func (w *RevisionWatcher) Follow(ctx context.Context) error {
	if err := w.describing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.describing.Release(1)
	return w.describe(ctx)
}

// Changed has the replica report and register anew. It does not block.
func (w *RevisionWatcher) Changed() { w.changed.Fire() }

// AnsweredSince tells whether the server has answered a poll after a time.
func (w *RevisionWatcher) AnsweredSince(since time.Time) bool {
	answered := w.answered.Load()
	return answered != nil && answered.After(since)
}

// Description is the last one received, or nil.
func (w *RevisionWatcher) Description() *gavelv1.DescribeResponse { return w.state.Load().description }

// Refresh has the server asked soon. It does not block.
func (w *RevisionWatcher) Refresh() { w.refresh.Fire() }

// CatchUp asks the server now, unless the stale revision has already been replaced.
func (w *RevisionWatcher) CatchUp(ctx context.Context, stale string) error {
	if err := w.describing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.describing.Release(1)
	if w.Revision() != stale {
		return nil
	}
	return w.describe(ctx)
}

// Run polls until ctx ends.
func (w *RevisionWatcher) Run(ctx context.Context) {
	for {
		pause := describeInterval
		if w.Follow(ctx) != nil {
			pause = describeSpacing
		}
		if !trigger.Sleep(ctx, describeSpacing) || !w.refresh.Wait(ctx, pause) {
			return
		}
	}
}

func (w *RevisionWatcher) describe(ctx context.Context) error {
	callCtx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	before := w.state.Load()
	description, err := w.Client.Describe(callCtx)
	if err == nil {
		w.answered.Store(new(time.Now()))
	}
	now := &serverState{description, nil, before.firstSeen}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		now = &serverState{before.description, fmt.Errorf("the server does not answer: %w", err), before.firstSeen}
		if before.err == nil || errors.Is(before.err, errNotAsked) {
			w.logger.Warn("the server does not answer", zap.Error(err))
		}
	case description.GetRevision() != before.description.GetRevision():
		w.Prepare(description)
		now.firstSeen = time.Now()
		w.logger.Info("following a revision", zap.String("revision", description.GetRevision()))
	case before.err != nil:
		w.logger.Info("the server answers again")
	}
	w.state.Store(now)
	if now.description.GetRevision() != before.description.GetRevision() || (now.err == nil) != (before.err == nil) {
		w.changed.Fire()
	}
	return err
}
