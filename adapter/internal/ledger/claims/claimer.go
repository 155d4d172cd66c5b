// Package claims keeps values unique: the Claimer takes a ValueClaim before a write is admitted, and
// the Controller, on the leader, deletes the claims that nobody holds.
package claims

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var errNoClaimKind = errors.New("the CustomResourceDefinition valueclaims.gavel.dev is not installed")

const codeDuplicate = "Duplicate"

// Claimer takes and releases claims. It is safe for concurrent use.
type Claimer struct {
	env        effects.Env
	store      storage.Store[*ValueClaim]
	tombstones *storage.Tombstones
	// controller is set while this replica leads.
	controller atomic.Pointer[Controller]
}

// NewClaimer returns a Claimer that has seen no deletion.
func NewClaimer(env effects.Env, store storage.Store[*ValueClaim]) *Claimer {
	return &Claimer{env: env, store: store, tombstones: storage.NewTombstones(2 * env.Expiry)}
}

// HolderChanged is told of the objects that may hold claims. Every replica notes their deletions, so
// that any of them can hand a deleted holder's value on at once, also while there is no leader.
func (c *Claimer) HolderChanged(of schema.GroupResource, e informers.Event[informers.Object]) {
	if e.Type == watch.Deleted {
		c.tombstones.Add(e.Object.UID)
	} else if e.Old != nil && e.Old.UID != e.Object.UID {
		c.tombstones.Add(e.Old.UID)
	}
	if controller := c.controller.Load(); controller != nil {
		for _, claim := range controller.claims.ByIndex(objectKey(of, e.Object.Namespace, e.Object.Name)) {
			controller.queue.AddAfter(claim.Name, reconcileDelay)
		}
	}
}

// TakeAll takes every claim, or none. It goes in the order of their names: otherwise two writes
// that want the same two values could take one each, and refuse each other.
func (c *Claimer) TakeAll(ctx context.Context, w effects.Write, claims []*gavelv1.Claim) error {
	byName := map[string]*gavelv1.Claim{}
	for _, claim := range slices.Backward(claims) {
		byName[claimName(claim)] = claim
	}
	advisory, cancel := context.WithTimeout(ctx, effects.AdvisoryWait)
	defer cancel()
	var created []*ValueClaim
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		wanted, within := byName[name], ctx
		if wanted.GetAdvisory() {
			within = advisory
		}
		own, err := c.take(within, w, wanted)
		if err != nil && !wanted.GetAdvisory() {
			c.release(ctx, created)
			return err
		}
		if own != nil {
			created = append(created, own)
		}
	}
	return nil
}

// release leaves any claim that has changed since, as another write may rely on it.
func (c *Claimer) release(ctx context.Context, created []*ValueClaim) {
	for _, claim := range created {
		c.env.Writes.Count("release", c.store.Remove(ctx, claim))
	}
}

// take returns the claim if it created one, and as an error only a *Refusal.
func (c *Claimer) take(ctx context.Context, w effects.Write, wanted *gavelv1.Claim) (*ValueClaim, error) {
	cause := storage.ErrContended
	for failures := 1; ; failures++ {
		created, err := c.tryToTake(ctx, w, wanted)
		_, refused := errors.AsType[*effects.Refusal](err)
		switch {
		case err == nil || refused:
			return created, err
		case errors.Is(err, errNoClaimKind) && wanted.GetOptional():
			return nil, nil
		case errors.Is(err, errNoClaimKind), apierrors.IsForbidden(err), apierrors.IsInvalid(err):
			refusal := effects.Unavailable(wanted.GetRule(), "claim a value", err)
			refusal.Retry = false
			return nil, refusal
		case ctx.Err() == nil && !apierrors.IsConflict(err):
			cause = err
		}
		if !trigger.Sleep(ctx, storage.Backoff(failures)) {
			return nil, effects.Unavailable(wanted.GetRule(), "claim a value", cause)
		}
	}
}

func (c *Claimer) tryToTake(ctx context.Context, w effects.Write, wanted *gavelv1.Claim) (*ValueClaim, error) {
	own := newClaim(w, wanted)
	if !w.DryRun {
		created, err := c.store.Create(ctx, own)
		if c.env.Writes.Count("claim", err); apierrors.IsNotFound(err) {
			return nil, errNoClaimKind
		} else if !apierrors.IsAlreadyExists(err) {
			return created, err
		}
	}
	existing, err := c.store.Get(ctx, own.Name)
	if w.DryRun && apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	next, created := existing.renewed(w, own.Spec.Holder), false
	if !existing.Spec.Holder.admits(own.Spec.Holder) {
		current, err := c.verify(ctx, existing, false)
		if err != nil {
			return nil, err
		}
		if current.needed() {
			return nil, current.refusal(wanted)
		}
		next.Spec, created = own.Spec, true
	}
	if w.DryRun {
		return nil, nil
	}
	next, err = c.store.Update(ctx, next)
	if c.env.Writes.Count("claim", err); !created {
		return nil, err
	}
	return next, err
}

// verified is a claim less the pending writes that are known to have ended.
type verified struct {
	*ValueClaim
	// held says that Spec.Holder names an object that has the value.
	held bool
}

func (r verified) needed() bool { return r.held || len(r.Spec.Pending) > 0 }

func (r verified) refusal(wanted *gavelv1.Claim) *effects.Refusal {
	message := fmt.Sprintf("%q is already used by %s", shown(wanted.GetValue()), r.Spec.Holder)
	if !r.held {
		writer := r.Spec.Holder
		writer.Name = r.Spec.Pending[0].Name
		message = fmt.Sprintf("%q is reserved for a recent write of %s; if that write failed, the value comes free by itself",
			shown(wanted.GetValue()), writer)
	}
	return &effects.Refusal{Rule: wanted.GetRule(), Code: codeDuplicate, Field: wanted.GetField(), Message: message}
}

// verify finds out whether a claim is still needed. A write is known to have ended before the read
// that shows nobody with the value, or from that very read: the other order would miss a write
// stored in between. expired says that every pending write had ended before the call.
func (c *Claimer) verify(ctx context.Context, claim *ValueClaim, expired bool) (verified, error) {
	next := *claim
	result, from := verified{ValueClaim: &next}, claim.Spec.Holder.resource()
	next.Spec.Pending = slices.DeleteFunc(slices.Clone(claim.Spec.Pending), func(pending pendingWrite) bool {
		return expired || c.tombstones.Has(pending.UID)
	})
	examine := func(stored storage.Object) error {
		if result.held {
			return nil
		}
		measured, err := c.env.Meter.Measure(ctx, from, stored, nil, func(rule string) bool { return rule == claim.Spec.Rule })
		if slices.ContainsFunc(measured.Decision.GetClaims(), func(has *gavelv1.Claim) bool { return claimName(has) == claim.Name }) {
			result.held, next.Spec.Holder.Name = true, stored.Name
		}
		return err
	}
	for _, name := range claim.objectNames() {
		stored, err := c.env.Objects.Get(ctx, from, claim.Spec.Holder.Namespace, name)
		if err == nil {
			err = examine(stored)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return verified{}, err
		}
		next.Spec.Pending = slices.DeleteFunc(next.Spec.Pending, func(pending pendingWrite) bool {
			return pending.Name == name && pending.endedBy(stored)
		})
	}
	if result.needed() || !claim.Spec.Holder.SharedInNamespace {
		return result, nil
	}
	err := c.env.Objects.List(ctx, from, claim.Spec.Holder.Namespace, true, func(page []storage.Object) error {
		for _, stored := range page {
			if err := examine(stored); err != nil {
				return err
			}
		}
		return nil
	})
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return result, err
}

// endedBy reports whether a live read of the write's name, made after it was admitted, shows that it
// can no longer be stored. stored is empty if there was no such object.
func (p pendingWrite) endedBy(stored storage.Object) bool {
	if p.ResourceVersion == "" {
		return p.UID != "" && p.UID == stored.UID
	}
	return p.ResourceVersion != stored.ResourceVersion
}

// update brings a stored claim up to date, or deletes it. It reports whether writes are still pending.
func (c *Claimer) update(ctx context.Context, claim *ValueClaim, expired bool) (pending bool, err error) {
	current, err := c.verify(ctx, claim, expired)
	switch {
	case err != nil:
		return false, err
	case !current.needed():
		err = c.store.Remove(ctx, claim)
		c.env.Writes.Count("release", err)
	case current.Spec.Holder != claim.Spec.Holder || len(current.Spec.Pending) != len(claim.Spec.Pending):
		_, err = c.store.Update(ctx, current.ValueClaim)
		c.env.Writes.Count("confirmation", err)
	}
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return len(current.Spec.Pending) > 0, err
}
