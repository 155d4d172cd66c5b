package claims

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// verified is a claim less the pending writes that are known to have ended.
type verified struct {
	*ValueClaim
	// held says that Spec.Holder names an object that has the value.
	held bool
}

func (r verified) needed() bool { return r.held || len(r.Spec.Pending) > 0 }

func (r verified) refusal(wanted *gavelv1.Claim) error {
	refusal := &effects.Refusal{Rule: wanted.GetRule(), Code: codeDuplicate, Field: wanted.GetField()}
	if r.held {
		refusal.Message = fmt.Sprintf("%q is already used by %s", shown(wanted.GetValue()), r.Spec.Holder)
		return refusal
	}
	writer := r.Spec.Holder
	writer.Name = r.Spec.Pending[0].Name
	refusal.Message = fmt.Sprintf("%q is reserved for a recent write of %s; if that write failed, the value comes free by itself",
		shown(wanted.GetValue()), writer)
	return undecided{refusal}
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
	case current.Spec.Holder != claim.Spec.Holder || len(current.Spec.Pending) != len(claim.Spec.Pending) || claim.owner() == "":
		current.setOwner(cmp.Or(claim.owner(), c.env.Installation))
		_, err = c.store.Update(ctx, current.ValueClaim)
		c.env.Writes.Count("confirmation", err)
	}
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return len(current.Spec.Pending) > 0, err
}
