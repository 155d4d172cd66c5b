package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var errNoClaimKind = errors.New("the CustomResourceDefinition valueclaims.gavel.dev is not installed")

// claimer takes and releases claims. It is safe for concurrent use.
type claimer struct {
	store     store[*valueClaim]
	objects   objectReader
	meter     meter
	sightings *sightings
	metrics   *metrics
}

// takeAll takes every claim, or none. It goes in the order of their names: otherwise two writes
// that want the same two values could take one each, and refuse each other.
func (c *claimer) takeAll(ctx context.Context, w write, claims []*gavelv1.Claim) error {
	byName := map[string]*gavelv1.Claim{}
	for _, claim := range slices.Backward(claims) {
		byName[claimName(claim)] = claim
	}
	patience, cancel := context.WithTimeout(ctx, advisoryWait)
	defer cancel()
	var created []*valueClaim
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		wanted, within := byName[name], ctx
		if wanted.GetAdvisory() {
			within = patience
		}
		own, err := c.take(within, w, wanted)
		if err != nil && !wanted.GetAdvisory() {
			c.giveBack(ctx, created)
			return err
		}
		if own != nil {
			created = append(created, own)
		}
	}
	return nil
}

// giveBack leaves any claim that has changed since, as another write may rely on it.
func (c *claimer) giveBack(ctx context.Context, created []*valueClaim) {
	for _, claim := range created {
		c.metrics.wrote("release", c.store.Remove(ctx, claim))
	}
}

// take returns the claim if it created one, and as an error only a *Refusal.
func (c *claimer) take(ctx context.Context, w write, wanted *gavelv1.Claim) (*valueClaim, error) {
	cause := errContended
	for failures := 1; ; failures++ {
		created, err := c.tryToTake(ctx, w, wanted)
		_, refused := errors.AsType[*Refusal](err)
		switch {
		case err == nil || refused:
			return created, err
		case errors.Is(err, errNoClaimKind) && wanted.GetOptional():
			return nil, nil
		case errors.Is(err, errNoClaimKind), apierrors.IsForbidden(err), apierrors.IsInvalid(err):
			refusal := unavailable(wanted.GetRule(), "claim a value", err)
			refusal.Retry = false
			return nil, refusal
		case ctx.Err() == nil && !apierrors.IsConflict(err):
			cause = err
		}
		if !sleep(ctx, backoff(failures)) {
			return nil, unavailable(wanted.GetRule(), "claim a value", cause)
		}
	}
}

func (c *claimer) tryToTake(ctx context.Context, w write, wanted *gavelv1.Claim) (*valueClaim, error) {
	own := newClaim(w, wanted)
	if !w.dryRun {
		created, err := c.store.Create(ctx, own)
		if c.metrics.wrote("claim", err); apierrors.IsNotFound(err) {
			return nil, errNoClaimKind
		} else if !apierrors.IsAlreadyExists(err) {
			return created, err
		}
	}
	existing, err := c.store.Get(ctx, own.Name)
	if w.dryRun && apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	next, created := existing.renewed(w, own.Spec.Holder), false
	if !existing.Spec.Holder.admits(own.Spec.Holder) {
		current, err := c.review(ctx, existing, false)
		if err != nil {
			return nil, err
		}
		if current.needed() {
			return nil, current.refusal(wanted)
		}
		next.Spec, created = own.Spec, true
	}
	if w.dryRun {
		return nil, nil
	}
	next, err = c.store.Update(ctx, next)
	if c.metrics.wrote("claim", err); !created {
		return nil, err
	}
	return next, err
}

// reviewed is a claim less the pending writes that are known to have ended.
type reviewed struct {
	*valueClaim
	// held says that Spec.Holder names an object that has the value.
	held bool
}

func (r reviewed) needed() bool { return r.held || len(r.Spec.Pending) > 0 }

func (r reviewed) refusal(wanted *gavelv1.Claim) *Refusal {
	message := fmt.Sprintf("%q is already used by %s", shown(wanted.GetValue()), r.Spec.Holder)
	if !r.held {
		writer := r.Spec.Holder
		writer.Name = r.Spec.Pending[0].Name
		message = fmt.Sprintf("%q is reserved for a recent write of %s; if that write failed, the value comes free by itself",
			shown(wanted.GetValue()), writer)
	}
	return &Refusal{Rule: wanted.GetRule(), Code: codeDuplicate, Field: wanted.GetField(), Message: message}
}

// review finds out whether a claim is still needed. A write is known to have ended before the read
// that shows nobody with the value, or from that very read: the other order would miss a write
// stored in between. expired says that every pending write had ended before the call.
func (c *claimer) review(ctx context.Context, claim *valueClaim, expired bool) (reviewed, error) {
	next := *claim
	result, from := reviewed{valueClaim: &next}, claim.Spec.Holder.resource()
	next.Spec.Pending = slices.DeleteFunc(slices.Clone(claim.Spec.Pending), func(pending pendingWrite) bool {
		return expired || c.sightings.isGone(pending.UID)
	})
	examine := func(stored object) error {
		if result.held {
			return nil
		}
		measured, err := c.meter.measure(ctx, from, stored, nil)
		if slices.ContainsFunc(measured.Decision.GetClaims(), func(has *gavelv1.Claim) bool { return claimName(has) == claim.Name }) {
			result.held, next.Spec.Holder.Name = true, stored.Name
		}
		return err
	}
	for _, name := range claim.objectNames() {
		stored, err := c.objects.get(ctx, from, claim.Spec.Holder.Namespace, name)
		if err == nil {
			err = examine(stored)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return reviewed{}, err
		}
		next.Spec.Pending = slices.DeleteFunc(next.Spec.Pending, func(pending pendingWrite) bool {
			return pending.Name == name && pending.endedBy(stored)
		})
	}
	if result.needed() || !claim.Spec.Holder.SharedInNamespace {
		return result, nil
	}
	err := c.objects.list(ctx, from, claim.Spec.Holder.Namespace, true, func(page []object) error {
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
func (p pendingWrite) endedBy(stored object) bool {
	if p.ResourceVersion == "" {
		return p.UID != "" && p.UID == stored.UID
	}
	return p.ResourceVersion != stored.ResourceVersion
}

// settle brings a stored claim up to date, or deletes it. It reports whether writes are still pending.
func (c *claimer) settle(ctx context.Context, claim *valueClaim, expired bool) (pending bool, err error) {
	current, err := c.review(ctx, claim, expired)
	switch {
	case err != nil:
		return false, err
	case !current.needed():
		err = c.store.Remove(ctx, claim)
		c.metrics.wrote("release", err)
	case current.Spec.Holder != claim.Spec.Holder || len(current.Spec.Pending) != len(claim.Spec.Pending):
		_, err = c.store.Update(ctx, current.valueClaim)
		c.metrics.wrote("confirmation", err)
	}
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return len(current.Spec.Pending) > 0, err
}
