package ledger

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

var errContended = errors.New("no write to it succeeded in time")

func quotasIn(api *api) store[*quotaapi.Quota] {
	return apiStore[quotaapi.Quota, *quotaapi.Quota]{api, quotaapi.Resource, []string{"status"}}
}

// reserver keeps one write in flight for each quota, which carries every edit that has queued up.
type reserver struct {
	store   store[*quotaapi.Quota]
	metrics *metrics
	terms   atomic.Pointer[allowanceTerms]

	mu     sync.Mutex
	queues map[string]*queue
}

// queue holds the edits that wait for one quota. reserver.mu guards it.
type queue struct {
	waiting []ticket
	// failure is why the last write failed, if not by conflict.
	failure   error
	wake      chan struct{}
	allowance *allowance
}

type ticket struct {
	edit      edit
	abandoned func() bool
	done      chan outcome
}

func newReserver(store store[*quotaapi.Quota], metrics *metrics, terms allowanceTerms) *reserver {
	r := &reserver{store: store, metrics: metrics, queues: map[string]*queue{}}
	r.terms.Store(&terms)
	return r
}

// queueOf starts the quota's writer if it has none. The caller holds r.mu.
func (r *reserver) queueOf(quota string) *queue {
	q := r.queues[quota]
	if q == nil {
		q = &queue{wake: make(chan struct{}, 1), allowance: newAllowance(&r.terms)}
		r.queues[quota] = q
		go (&writer{reserver: r, queue: q, name: quota}).run()
	}
	return q
}

// put reserves from the allowance if it can, and otherwise by a write.
func (r *reserver) put(ctx context.Context, w write, c charge, provisional bool) outcome {
	r.mu.Lock()
	q := r.queueOf(c.ledger.GetName())
	r.mu.Unlock()
	if !w.dryRun {
		if nonce, covered := q.allowance.spend(w, c); covered {
			r.metrics.allowed.Inc()
			return outcome{soleNonce: nonce}
		}
	}
	return r.submit(ctx, c.ledger.GetName(), reservation(w, c, provisional))
}

// submit returns once the edit is stored, or was found to change nothing in the live quota, or ctx ends.
func (r *reserver) submit(ctx context.Context, quota string, change edit) outcome {
	t := ticket{change, func() bool { return ctx.Err() != nil }, make(chan outcome, 1)}
	r.mu.Lock()
	q := r.queueOf(quota)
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
