package quota

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	// idleTimeout is how long a quota's writer, and its copy of the quota, outlast the last request.
	idleTimeout = 2 * time.Second
	maxPause    = 250 * time.Millisecond
)

// writer stores the edits that queue up for one quota.
type writer struct {
	*Reserver
	*queue
	name string
	// known, if not nil, is the quota as last seen. A write that succeeds proves that it was current.
	known *quotaapi.Quota
	// shared says that others have lately written the quota, so a read is likely to spare a conflict.
	shared bool
}

// run ends when the queue has stayed empty for a while, and no allowance is left to give back.
func (w *writer) run() {
	var (
		batch    []pendingEdit
		failures int
	)
	for {
		untilDue, held := w.allowance.untilDue()
		if held && -untilDue > storage.CallTimeout {
			w.allowance.abandon()
			continue
		}
		if batch = w.refill(batch); len(batch) == 0 && (!held || untilDue > 0) {
			if held {
				w.await(untilDue)
			} else if !w.await(idleTimeout) && w.retire() {
				return
			}
			continue
		}
		started := time.Now()
		err := w.flush(batch)
		// A write costs the API server the same for one edit as for many. Under load, a pause as long as
		// the write lets a batch gather, and gives the other replicas and the recount their turn.
		pause := min(time.Since(started), maxPause)
		if err != nil {
			failures++
			time.Sleep(pause + storage.Backoff(failures))
		} else {
			if len(batch) > 1 {
				time.Sleep(pause)
			}
			batch, failures = nil, 0
		}
		w.mu.Lock()
		if w.failure = err; apierrors.IsConflict(err) {
			w.failure = nil
		}
		w.mu.Unlock()
	}
}

func (w *writer) refill(batch []pendingEdit) []pendingEdit {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch, w.waiting = append(batch, w.waiting...), nil
	return slices.DeleteFunc(batch, func(t pendingEdit) bool { return t.abandoned() })
}

// await reports whether an edit came in time.
func (w *writer) await(most time.Duration) bool {
	select {
	case <-w.wake:
		return true
	case <-time.After(most):
		return false
	}
}

func (w *writer) retire() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 {
		delete(w.queues, w.name)
	}
	return len(w.waiting) == 0
}

// flush answers the whole batch, or none of it.
func (w *writer) flush(batch []pendingEdit) error {
	outcomes, err := w.write(batch)
	switch {
	case err == nil:
	case apierrors.IsNotFound(err):
		w.allowance.abandon()
		outcomes = slices.Repeat([]outcome{{err: effects.ErrStale}}, len(batch))
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		w.allowance.abandon()
		outcomes = slices.Repeat([]outcome{{err: err}}, len(batch))
	default:
		return err
	}
	for i, t := range batch {
		t.done <- outcomes[i]
	}
	return nil
}

// write returns outcomes that hold for the live quota: it has either read that, or replaced it.
func (w *writer) write(batch []pendingEdit) (_ []outcome, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), storage.CallTimeout)
	defer cancel()
	var next draft
	known := w.known
	if known != nil && !w.shared {
		next = w.apply(known, batch)
	}
	if !next.changed {
		if w.known, err = w.store.Get(ctx, w.name); err != nil {
			return nil, err
		}
		if known != nil {
			w.shared = known.ResourceVersion != w.known.ResourceVersion
		}
		next = w.apply(w.known, batch)
	}
	if next.changed {
		w.known, err = w.store.Update(ctx, next.quota)
		w.env.Writes.Count("reservation", err)
		if w.shared = w.shared || apierrors.IsConflict(err); err != nil {
			return nil, err
		}
	}
	next.stored()
	return next.outcomes, nil
}

// draft is an edited copy of a quota.
type draft struct {
	quota    *quotaapi.Quota
	outcomes []outcome
	changed  bool
	stored   func()
}

func (w *writer) apply(quota *quotaapi.Quota, batch []pendingEdit) draft {
	next := draft{quota: new(*quota), outcomes: make([]outcome, len(batch))}
	next.quota.Status.Reservations = make(map[quotaapi.Key]quotaapi.Reservation, len(quota.Status.Reservations)+len(batch))
	maps.Copy(next.quota.Status.Reservations, quota.Status.Reservations)
	if w.extend(&next, batch) {
		return next
	}
	next.changed, next.stored = w.allowance.renew(next.quota, func() {
		for i, t := range batch {
			next.outcomes[i] = t.edit(next.quota)
		}
	})
	if slices.ContainsFunc(next.outcomes, func(result outcome) bool { return result.changed }) {
		next.changed = true
	} else if untilDue, held := w.allowance.untilDue(); !held || untilDue > 0 {
		// Dry runs and refusals are no reason to write, so the stored allowance stands.
		next.changed, next.stored = false, func() {}
	}
	return next
}

// extend reports whether a larger allowance answers the whole batch.
func (w *writer) extend(next *draft, batch []pendingEdit) bool {
	var writes []spending
	for _, t := range batch {
		if t.spending == nil {
			return false
		}
		writes = append(writes, *t.spending)
	}
	if len(writes) == 0 {
		return false
	}
	if next.stored = w.allowance.extend(next.quota, writes); next.stored == nil {
		return false
	}
	for i, each := range writes {
		next.outcomes[i].soleNonce = each.nonce
	}
	next.changed = true
	return true
}
