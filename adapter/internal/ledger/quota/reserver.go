// Package quota holds writes to their quotas: the Reserver reserves usage before a write is admitted,
// and the Controller, on the leader, counts what was stored.
package quota

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// NewStore returns the quotas in the API server. Only their status is written.
func NewStore(client *kubeclient.Client) storage.Store[*quotaapi.Quota] {
	kind := quotaapi.Kind
	return storage.NewStore[quotaapi.Quota](client, kinds.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: quotaapi.Resource.Resource}, "status")
}

// Reserver keeps one write in flight for each quota, which carries every edit that has queued up.
type Reserver struct {
	env     effects.Env
	store   storage.Store[*quotaapi.Quota]
	metrics *Metrics
	terms   atomic.Pointer[AllowanceTerms]

	mu     sync.Mutex
	queues map[string]*queue
}

// queue holds the edits that wait for one quota. Reserver.mu guards it.
type queue struct {
	waiting []pendingEdit
	// failure is why the last write failed, if not by conflict.
	failure   error
	wake      trigger.Trigger
	allowance *allowance
}

type pendingEdit struct {
	edit edit
	// spending is set if a larger allowance would do in place of the edit.
	spending  *spending
	abandoned func() bool
	done      chan outcome
}

// NewReserver returns a Reserver that is safe for concurrent use.
func NewReserver(env effects.Env, store storage.Store[*quotaapi.Quota], metrics *Metrics, terms AllowanceTerms) *Reserver {
	r := &Reserver{env: env, store: store, metrics: metrics, queues: map[string]*queue{}}
	r.terms.Store(&terms)
	return r
}

// Drain has every allowance given back at its next renewal, so that a replica that stops leaves none behind.
func (r *Reserver) Drain() { r.terms.Store(new(AllowanceTerms)) }

// Run gives an allowance back as soon as another replica asks, and not only at its next renewal, until ctx ends.
func (r *Reserver) Run(ctx context.Context) {
	r.env.Informers.Subscribe(ctx, informers.Spec{Scope: factquery.Scope{Kind: quotaapi.Kind}}, func(e informers.Event[informers.Object]) {
		r.QuotaChanged(e.Object.Name, e.Object.JSON)
	})
}

// QuotaChanged searches the text, to spare every replica decoding every change. A false match only costs a write.
func (r *Reserver) QuotaChanged(name, text string) {
	r.mu.Lock()
	q := r.queues[name]
	r.mu.Unlock()
	if q != nil && strings.Contains(text, string(wantedKey)) {
		q.allowance.recall()
		q.wake.Fire()
	}
}

// queueOf starts the quota's writer if it has none. The caller holds r.mu.
func (r *Reserver) queueOf(quota string) *queue {
	q := r.queues[quota]
	if q == nil {
		q = &queue{wake: trigger.New(), allowance: newAllowance(&r.terms)}
		r.queues[quota] = q
		go (&writer{Reserver: r, queue: q, name: quota}).run()
	}
	return q
}

// put reserves from the allowance if it can, and otherwise by a write.
func (r *Reserver) put(ctx context.Context, w effects.Write, c charge, provisional bool) outcome {
	r.mu.Lock()
	q := r.queueOf(c.ledger.GetName())
	r.mu.Unlock()
	pending := pendingEdit{edit: reservation(w, c, provisional)}
	if !w.DryRun {
		if pending.spending = (&spending{w, c, effects.NewNonce()}); q.allowance.spend(*pending.spending) {
			r.metrics.allowed.Inc()
			return outcome{soleNonce: pending.spending.nonce}
		}
	}
	return r.submit(ctx, c.ledger.GetName(), pending)
}

// submit returns once the edit is stored, or was found to change nothing in the live quota, or ctx ends.
func (r *Reserver) submit(ctx context.Context, quota string, t pendingEdit) outcome {
	t.abandoned, t.done = func() bool { return ctx.Err() != nil }, make(chan outcome, 1)
	r.mu.Lock()
	q := r.queueOf(quota)
	q.waiting = append(q.waiting, t)
	r.mu.Unlock()
	q.wake.Fire()

	select {
	case result := <-t.done:
		return result
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		return outcome{err: cmp.Or(q.failure, storage.ErrContended)}
	}
}
