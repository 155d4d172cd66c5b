package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gavel-policy/gavel/internal/quotaapi"
)

const (
	// linger is how long a quota's writer, and its copy of the quota, outlast the last request.
	linger      = 2 * time.Second
	callTimeout = 10 * time.Second
	maxPause    = 250 * time.Millisecond
	minBackoff  = 4 * time.Millisecond
	maxBackoff  = 250 * time.Millisecond
)

var errContended = errors.New("no write to it succeeded in time")

func quotasIn(api *api) store[*quotaapi.Quota] {
	return apiStore[quotaapi.Quota, *quotaapi.Quota]{api, quotaapi.Resource, []string{"status"}}
}

// reserver keeps one write in flight for each quota, which carries every edit that has queued up.
type reserver struct {
	store   store[*quotaapi.Quota]
	metrics *metrics

	mu     sync.Mutex
	queues map[string]*queue
}

// queue holds the edits that wait for one quota. reserver.mu guards it.
type queue struct {
	waiting []ticket
	// failure is why the last write failed, if not by conflict.
	failure error
	wake    chan struct{}
}

type ticket struct {
	edit      edit
	abandoned func() bool
	done      chan outcome
}

func newReserver(store store[*quotaapi.Quota], metrics *metrics) *reserver {
	return &reserver{store: store, metrics: metrics, queues: map[string]*queue{}}
}

// submit returns once the edit is stored, or was found to change nothing in the live quota, or ctx ends.
func (r *reserver) submit(ctx context.Context, quota string, change edit) outcome {
	t := ticket{change, func() bool { return ctx.Err() != nil }, make(chan outcome, 1)}
	r.mu.Lock()
	q := r.queues[quota]
	if q == nil {
		q = &queue{wake: make(chan struct{}, 1)}
		r.queues[quota] = q
		go r.drain(quota, q)
	}
	q.waiting = append(q.waiting, t)
	r.mu.Unlock()
	signal(q.wake)

	select {
	case result := <-t.done:
		return result
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		return outcome{err: cmp.Or(q.failure, errContended)}
	}
}

// drain is a quota's writer. It ends when the queue has stayed empty for a while.
func (r *reserver) drain(name string, q *queue) {
	var (
		known    *quotaapi.Quota
		batch    []ticket
		failures int
	)
	for {
		if batch = r.refill(q, batch); len(batch) == 0 {
			if !r.awaitWork(name, q) {
				return
			}
			continue
		}
		var err error
		started := time.Now()
		known, err = r.flush(name, known, batch)
		// A write costs the API server the same for one edit as for many. Under load, a pause as long as
		// the write lets a batch gather, and gives the other replicas and the recount their turn.
		pause := min(time.Since(started), maxPause)
		if err != nil {
			failures++
			time.Sleep(pause + backoff(failures))
		} else {
			if len(batch) > 1 {
				time.Sleep(pause)
			}
			batch, failures = nil, 0
		}
		r.mu.Lock()
		if q.failure = err; apierrors.IsConflict(err) {
			q.failure = nil
		}
		r.mu.Unlock()
	}
}

func (r *reserver) refill(q *queue, batch []ticket) []ticket {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch, q.waiting = append(batch, q.waiting...), nil
	return slices.DeleteFunc(batch, func(t ticket) bool { return t.abandoned() })
}

func (r *reserver) awaitWork(name string, q *queue) bool {
	select {
	case <-q.wake:
		return true
	case <-time.After(linger):
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(q.waiting) == 0 {
		delete(r.queues, name)
	}
	return len(q.waiting) > 0
}

// flush answers the whole batch, or none of it. known, if not nil, is the quota as last seen, which
// saves a read: a write that succeeds proves that it was current.
func (r *reserver) flush(name string, known *quotaapi.Quota, batch []ticket) (*quotaapi.Quota, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	var (
		edited   *quotaapi.Quota
		outcomes []outcome
		err      error
	)
	if known != nil {
		edited, outcomes = applyAll(known, batch)
	}
	if edited == nil {
		if known, err = r.store.Get(ctx, name); err == nil {
			edited, outcomes = applyAll(known, batch)
		}
	}
	if edited != nil {
		known, err = r.store.Update(ctx, edited)
		r.metrics.wrote("reservation", err)
	}
	switch {
	case apierrors.IsNotFound(err):
		outcomes = slices.Repeat([]outcome{{err: ErrStale}}, len(batch))
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		outcomes = slices.Repeat([]outcome{{err: err}}, len(batch))
	case err != nil:
		return nil, err
	}
	for i, t := range batch {
		t.done <- outcomes[i]
	}
	return known, nil
}

// applyAll returns an edited copy of the quota, or nil if no edit changed it.
func applyAll(quota *quotaapi.Quota, batch []ticket) (*quotaapi.Quota, []outcome) {
	edited := *quota
	edited.Status.Reservations = make(map[quotaapi.Key]quotaapi.Reservation, len(quota.Status.Reservations)+len(batch))
	maps.Copy(edited.Status.Reservations, quota.Status.Reservations)
	outcomes := make([]outcome, len(batch))
	for i, t := range batch {
		outcomes[i] = t.edit(&edited)
	}
	if !slices.ContainsFunc(outcomes, func(result outcome) bool { return result.changed }) {
		return nil, outcomes
	}
	return &edited, outcomes
}

// backoff is a random delay that grows with the failures in a row, so that replicas fall out of step.
func backoff(failures int) time.Duration {
	return rand.N(min(minBackoff<<min(failures, 10), maxBackoff))
}
