package quota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

var errOvertaken = errors.New("the quota was recounted or changed meanwhile")

// Recounter sets quotas' usage from the objects that exist. Any number may run at once, on any
// clocks: electing one only saves work. It is not safe for concurrent use.
type Recounter struct {
	store storage.Store[*quotaapi.Quota]
	env   effects.Env
	// tombstones may be told of deletions from any goroutine.
	tombstones *storage.Tombstones

	// firstSeen has, for each quota, when this process first saw each nonce.
	firstSeen map[string]map[string]time.Time
	// counts has each quota's last complete count.
	counts map[string]*count
}

// NewRecounter returns a Recounter that has counted nothing yet.
func NewRecounter(env effects.Env, store storage.Store[*quotaapi.Quota], tombstones *storage.Tombstones) *Recounter {
	return &Recounter{store, env, tombstones, map[string]map[string]time.Time{}, map[string]*count{}}
}

// Recount counts the quotas, and returns by name why any count was not stored. The quotas may come
// from a cache: an older reading only makes the recount keep more, or be overtaken.
func (r *Recounter) Recount(ctx context.Context, plan *effects.Plan, quotas []*quotaapi.Quota) map[string]error {
	var counts []*count
	for _, quota := range quotas {
		each := newCount(quota, plan, r.counts[quota.Name])
		// Expiry is judged before the list, so that a write stored at the last moment is in the list.
		expired := r.olderThan(r.env.Expiry, quota)
		for key, entry := range quota.Status.Reservations {
			each.earlier[key] = earlierReservation{entry.Nonce, expired.Has(key)}
		}
		each.isDeleted = r.tombstones.Has
		counts = append(counts, each)
	}
	slices.SortFunc(counts, func(a, b *count) int { return strings.Compare(a.quota.Name, b.quota.Name) })
	newUsageCalculator(r.env, plan).calculate(ctx, counts)

	failures := map[string]error{}
	for _, each := range counts {
		err := each.err
		if each.previous = nil; err == nil {
			r.counts[each.quota.Name] = each
		} else if last := r.counts[each.quota.Name]; last != nil {
			last.superseded = true
		}
		// These two are this replica's own trouble, and no news for the quota's conditions.
		if !effects.ServerIsDown(err) && !errors.Is(err, errPolicyChanged) {
			err = errors.Join(err, r.save(ctx, each, each.quota))
		}
		if err != nil {
			failures[each.quota.Name] = err
		}
	}
	return failures
}

func (r *Recounter) forget(quota string) {
	delete(r.firstSeen, quota)
	delete(r.counts, quota)
}

// olderThan returns the reservations that this process has seen unchanged for longer than age.
func (r *Recounter) olderThan(age time.Duration, quota *quotaapi.Quota) sets.Set[quotaapi.Key] {
	now, old, seen := time.Now(), sets.New[quotaapi.Key](), map[string]time.Time{}
	for key, entry := range quota.Status.Reservations {
		since, known := r.firstSeen[quota.Name][entry.Nonce]
		if !known {
			since = now
		}
		if seen[entry.Nonce] = since; now.Sub(since) > age {
			old.Insert(key)
		}
	}
	r.firstSeen[quota.Name] = seen
	return old
}

// save stores a count in the first layout that fits, and that the API server takes. If there is
// none, the count fails, and a condition says why.
func (r *Recounter) save(ctx context.Context, c *count, latest *quotaapi.Quota) error {
	if c.err != nil {
		return r.write(ctx, c, latest, func(*quotaapi.Status) {})
	}
	var refusals []string
	for _, as := range layouts(latest, len(c.members)) {
		var err error
		if size := c.summarize().layOut(new(quotaapi.Status), as); size > maxNamespaceBytes {
			err = fmt.Errorf("its %d namespaces would take %d bytes, and may take %d", len(c.members), size, maxNamespaceBytes)
		} else if err = r.write(ctx, c, latest, func(status *quotaapi.Status) { c.summarize().layOut(status, as) }); !isUnstorable(err) {
			return err
		}
		refusals = append(refusals, fmt.Sprintf("with %s: %v", as, err))
	}
	c.err, c.superseded = errors.New("the status cannot be stored "+strings.Join(refusals, "; nor ")), true
	return errors.Join(c.err, r.save(ctx, c, latest))
}

// isUnstorable reports a write with a field that the CRD lacks, or one that is too large. The API
// server passes on what etcd and gRPC say of that, with no reason of its own.
func isUnstorable(err error) bool {
	return apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		err != nil && (strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "message larger than max"))
}

// write stores a count beside the reservations that were made while it was taken.
func (r *Recounter) write(ctx context.Context, c *count, latest *quotaapi.Quota, addNamespaces func(*quotaapi.Status)) error {
	ctx, cancel := context.WithTimeout(ctx, storage.CallTimeout)
	defer cancel()
	for {
		updated := *latest
		updated.ManagedFields, updated.Status = nil, c.status(latest.Status)
		if addNamespaces(&updated.Status); updated.Status.Equal(latest.Status) {
			return nil
		}
		if c.err == nil {
			updated.Status.Epoch++
		}
		_, err := r.store.Update(ctx, &updated)
		if err == nil {
			c.epoch = updated.Status.Epoch
		}
		if r.env.Writes.Count("recount", err); !apierrors.IsConflict(err) {
			return err
		}
		if latest, err = r.store.Get(ctx, latest.Name); err != nil {
			return err
		}
		if !c.isBasisOf(latest) {
			return errOvertaken
		}
	}
}
