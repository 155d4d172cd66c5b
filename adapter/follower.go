package adapter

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

	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	describeInterval = time.Second
	// describeSpacing is the least time between calls, as when balanced servers hold different revisions.
	describeSpacing = 50 * time.Millisecond
	describeTimeout = 5 * time.Second
)

// A nudge wakes a loop before its next turn.
type nudge chan struct{}

func (n nudge) raise() {
	select {
	case n <- struct{}{}:
	default:
	}
}

// sleep reports false when the context has ended.
func (n nudge) sleep(ctx context.Context, atMost time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-n:
	case <-time.After(atMost):
	}
	return ctx.Err() == nil
}

// follower keeps up with the server's policy set.
type follower struct {
	client *gavel.Client
	logger *zap.Logger
	// adopt is given each new revision before anyone else can see it. Afterwards, changed is called.
	adopt   func(*gavelv1.DescribeResponse)
	changed func()
	refresh nudge
	// turn is held while describing.
	turn  *semaphore.Weighted
	state atomic.Pointer[serverState]
}

type serverState struct {
	// description is the last one received, and err is from the last call.
	description *gavelv1.DescribeResponse
	err         error
	// adopted is when the revision was first seen.
	adopted time.Time
}

var errNotAsked = errors.New("the server has not answered yet")

func newFollower(options Options) *follower {
	f := &follower{logger: options.Logger, adopt: func(*gavelv1.DescribeResponse) {}, changed: func() {}, refresh: make(nudge, 1), turn: semaphore.NewWeighted(1)}
	f.state.Store(&serverState{err: errNotAsked})
	promauto.With(options.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "gavel_adapter_server_up", Help: "1 while the server answers."}, func() float64 {
		if _, err := f.latest(); err != nil {
			return 0
		}
		return 1
	})
	return f
}

// latest may return both an old description and the error that kept it from being renewed.
func (f *follower) latest() (*gavelv1.DescribeResponse, error) {
	state := f.state.Load()
	return state.description, state.err
}

func (f *follower) Revision() string { return f.state.Load().description.GetRevision() }

func (f *follower) Refresh() { f.refresh.raise() }

func (f *follower) CatchUp(ctx context.Context, stale string) error {
	if err := f.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.turn.Release(1)
	if f.Revision() != stale {
		return nil
	}
	return f.describe(ctx)
}

func (f *follower) run(ctx context.Context) {
	for {
		pause := describeInterval
		if f.CatchUp(ctx, f.Revision()) != nil {
			pause = describeSpacing
		}
		if !nudge(nil).sleep(ctx, describeSpacing) || !f.refresh.sleep(ctx, pause) {
			return
		}
	}
}

func (f *follower) describe(ctx context.Context) error {
	callCtx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	before := f.state.Load()
	description, err := f.client.Describe(callCtx)
	now := &serverState{description, nil, before.adopted}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		now = &serverState{before.description, fmt.Errorf("the server does not answer: %w", err), before.adopted}
		if before.err == nil || errors.Is(before.err, errNotAsked) {
			f.logger.Warn("the server does not answer", zap.Error(err))
		}
	case description.GetRevision() != before.description.GetRevision():
		f.adopt(description)
		now.adopted = time.Now()
		f.logger.Info("following a revision", zap.String("revision", description.GetRevision()))
	case before.err != nil:
		f.logger.Info("the server answers again")
	}
	f.state.Store(now)
	if now.description.GetRevision() != before.description.GetRevision() || (now.err == nil) != (before.err == nil) {
		f.changed()
	}
	return err
}
