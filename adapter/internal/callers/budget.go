package callers

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// restFactor leaves callers a quarter of the time while admission is busy.
	restFactor = 3
	// busyFor is how long after a review admission counts as busy. It is short, as most clusters are never quite still.
	busyFor = 20 * time.Millisecond
	// minRest spares short work a timer each.
	minRest = time.Millisecond
)

// Budget bounds the CPU that callers take from admission, in the adapter and in its server. They work in turns,
// of which few run at once, and rest between those while reviews are arriving.
type Budget struct {
	turns *semaphore.Weighted
	// lastReview is when the webhook was last called.
	lastReview func() time.Time

	mutex sync.Mutex
	owed  time.Duration
}

// NewBudget lets that many calls work at once.
func NewBudget(concurrency int64, lastReview func() time.Time) *Budget {
	return &Budget{turns: semaphore.NewWeighted(concurrency), lastReview: lastReview}
}

func (b *Budget) release(worked time.Duration) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if time.Since(b.lastReview()) < worked+busyFor {
		b.owed += restFactor * worked
	}
	if b.owed < minRest {
		b.turns.Release(1)
		return
	}
	time.AfterFunc(b.owed, func() { b.turns.Release(1) })
	b.owed = 0
}

// turn is one call's place in the budget. It is safe for concurrent use, as lookups run side by side.
type turn struct {
	budget *Budget

	mutex sync.Mutex
	// since is zero unless the turn is held.
	since time.Time
	// waiting counts the calls of aside that are under way.
	waiting int
}

func (b *Budget) newTurn() *turn { return &turn{budget: b} }

func (t *turn) take(ctx context.Context) error {
	if t.budget.turns.Acquire(ctx, 1) != nil {
		return status.Error(codes.Unavailable, "other callers have used up the time; try again")
	}
	t.since = time.Now()
	return nil
}

// end does nothing unless the turn is held.
func (t *turn) end() {
	if !t.since.IsZero() {
		t.budget.release(time.Since(t.since))
		t.since = time.Time{}
	}
}

// yield goes to the back of the queue, so that a long release keeps no one waiting for long.
func (t *turn) yield(ctx context.Context) error {
	t.end()
	return t.take(ctx)
}

// aside gives the turn up while it waits for something else. If ctx ends, the turn may not be held afterwards.
func (t *turn) aside(ctx context.Context, wait func()) {
	t.mutex.Lock()
	held := t.waiting > 0 || !t.since.IsZero()
	if held {
		t.waiting++
		t.end()
	}
	t.mutex.Unlock()
	if wait(); !held {
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.waiting--; t.waiting == 0 {
		_ = t.take(ctx) // The next yield reports it.
	}
}
