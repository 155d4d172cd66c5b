// Package claims keeps values unique: the Claimer takes a ValueClaim before a write is admitted, and
// the Controller, on the leader, deletes the claims that nobody holds.
package claims

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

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

const (
	codeDuplicate = "Duplicate"
	pendingPoll   = 50 * time.Millisecond
)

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

// TakeAll takes every claim, or none. What it has taken when ctx ends, it releases after it has returned.
func (c *Claimer) TakeAll(ctx context.Context, w effects.Write, claims []*gavelv1.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	enforced := slices.IndexFunc(claims, func(claim *gavelv1.Claim) bool { return !claim.GetAdvisory() })
	if enforced < 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, effects.AdvisoryWait)
		defer cancel()
	}
	answer, attempt := make(chan error), &attempt{Claimer: c, write: w}
	attempt.cause.Store(&storage.ErrContended)
	go func() {
		created, err := attempt.takeInOrder(ctx, claims)
		if err != nil {
			c.release(ctx, created)
		}
		select {
		case answer <- err:
		case <-ctx.Done():
			if err == nil && enforced >= 0 {
				c.release(ctx, created)
			}
		}
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		if enforced < 0 {
			return nil
		}
		return effects.Unavailable(claims[enforced].GetRule(), "claim a value", *attempt.cause.Load())
	}
}

// attempt is the taking of one write's claims.
type attempt struct {
	*Claimer
	write effects.Write
	// cause is what to blame if the time runs out.
	cause atomic.Pointer[error]
}

// takeInOrder goes by the claims' names: otherwise two writes that want the same two values could
// take one each, and refuse each other.
func (a *attempt) takeInOrder(ctx context.Context, claims []*gavelv1.Claim) (created []*ValueClaim, _ error) {
	byName := map[string]*gavelv1.Claim{}
	for _, claim := range slices.Backward(claims) {
		byName[claimName(claim)] = claim
	}
	advisory, cancel := context.WithTimeout(ctx, effects.AdvisoryWait)
	defer cancel()
	patient, cancel := effects.WithSettleTimeout(ctx)
	defer cancel()
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		wanted, within := byName[name], ctx
		if wanted.GetAdvisory() {
			within = advisory
		}
		own, err := a.take(within, patient, wanted)
		if err != nil && !wanted.GetAdvisory() {
			return created, err
		}
		if own != nil {
			created = append(created, own)
		}
	}
	return created, nil
}

// release leaves any claim that has changed since, as another write may rely on it. What it fails to release expires.
func (c *Claimer) release(ctx context.Context, created []*ValueClaim) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.env.Expiry)
	defer cancel()
	for _, claim := range created {
		c.env.Writes.Count("release", c.store.Remove(ctx, claim))
	}
}

// undecided is a refusal for the sake of a write that was not seen to end.
type undecided struct{ *effects.Refusal }

// take returns the claim if it created one, and as an error only a *Refusal. Until patient ends, it
// waits to learn what became of another write of the value: its object may be deleted already.
func (a *attempt) take(ctx, patient context.Context, wanted *gavelv1.Claim) (*ValueClaim, error) {
	for failures := 1; ctx.Err() == nil; failures++ {
		created, err := a.tryToTake(ctx, a.write, wanted)
		_, refused := errors.AsType[*effects.Refusal](err)
		pending, isUndecided := errors.AsType[undecided](err)
		switch {
		case isUndecided && (wanted.GetAdvisory() || !trigger.Sleep(patient, time.Duration(failures)*pendingPoll)):
			return nil, pending.Refusal
		case isUndecided:
			continue
		case err == nil || refused:
			return created, err
		case errors.Is(err, errNoClaimKind) && wanted.GetOptional():
			return nil, nil
		case errors.Is(err, errNoClaimKind), apierrors.IsForbidden(err), apierrors.IsInvalid(err):
			refusal := effects.Unavailable(wanted.GetRule(), "claim a value", err)
			refusal.Retry = false
			return nil, refusal
		case !apierrors.IsConflict(err):
			a.cause.Store(&err)
		}
		trigger.Sleep(ctx, storage.Backoff(failures))
	}
	return nil, effects.Unavailable(wanted.GetRule(), "claim a value", *a.cause.Load())
}

// tryToTake outlasts ctx: a write that is cut short may be stored all the same, and could not be released.
func (c *Claimer) tryToTake(ctx context.Context, w effects.Write, wanted *gavelv1.Claim) (*ValueClaim, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storage.CallTimeout)
	defer cancel()
	own := newClaim(w, wanted)
	own.setOwner(c.env.Installation)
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
		next.setOwner(c.env.Installation)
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
