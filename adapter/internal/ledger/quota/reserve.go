package quota

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const reservationPoll = 100 * time.Millisecond

// charge is all that one write asks of one quota.
type charge struct {
	quotaapi.Demand
	rule   string
	ledger *gavelv1.Ledger
}

func (c charge) advisory() bool { return len(c.Limit) == 0 }

// mergeCharges gives one charge for each quota, in the order of their names. Rules that charge the
// same quota describe the same usage, so their amounts do not add up, and each limit holds.
func mergeCharges(key quotaapi.Key, charges []*gavelv1.Charge) ([]charge, error) {
	byQuota := map[string]charge{}
	for _, wire := range charges {
		amount, amountErr := quotaapi.ParseAmounts(wire.GetAmount())
		limit, limitErr := quotaapi.ParseAmounts(wire.GetLimit())
		err := errors.Join(amountErr, limitErr)
		if !quotaapi.IsKind(wire.GetLedger().GetKind()) {
			err = fmt.Errorf("a %s cannot hold usage", wire.GetLedger().GetKind().GetKind())
		}
		if err != nil {
			return nil, &effects.Refusal{Rule: wire.GetRule(), Code: effects.CodeUnavailable, Message: "invalid charge: " + err.Error()}
		}
		merged := byQuota[wire.GetLedger().GetName()]
		if merged.advisory() {
			merged.rule, merged.ledger = wire.GetRule(), wire.GetLedger()
		}
		merged.Demand = quotaapi.Demand{Key: key, Amount: quotamath.Max(merged.Amount, amount), Limit: strictest(merged.Limit, limit)}
		byQuota[wire.GetLedger().GetName()] = merged
	}
	var ordered []charge
	for _, name := range slices.Sorted(maps.Keys(byQuota)) {
		ordered = append(ordered, byQuota[name])
	}
	return ordered, nil
}

// strictest lowers b to a.
func strictest(a, b corev1.ResourceList) corev1.ResourceList {
	for name, limit := range a {
		if other, limited := b[name]; !limited || limit.Cmp(other) < 0 {
			b[name] = limit
		}
	}
	return b
}

// Reserve records the write in every quota that it is charged to, or in none. It returns a way to
// take that back, for a write that is refused after all.
func (r *Reserver) Reserve(ctx context.Context, w effects.Write, wire []*gavelv1.Charge) (withdraw func(), err error) {
	key := quotaapi.Write{Resource: w.Resource.GroupResource(), Namespace: w.Namespace, Name: w.Name, ResourceVersion: w.Replaces}.Key()
	charges, err := mergeCharges(key, wire)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	// A write that only provisional reservations keep out waits for half its time to see them withdrawn.
	long, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	short, cancel := effects.WithSettleTimeout(ctx)
	defer cancel()
	mayWait := func(failure outcome) bool {
		if failure.onlyProvisional {
			return trigger.Sleep(long, wait.Jitter(reservationPoll, 1))
		}
		return failure.mayClear && trigger.Sleep(short, wait.Jitter(reservationPoll, 1))
	}
	for {
		withdraw, failure := r.reserveInOrder(ctx, w, charges)
		if failure.err == nil {
			return withdraw, nil
		}
		// Writes that wait only look. Were they to reserve, they would keep each other waiting.
		for mayWait(failure) {
			failure = r.check(ctx, w, charges)
		}
		if failure.err != nil {
			return nil, failure.err
		}
	}
}

// check prefers a refusal that is certain to one that may clear.
func (r *Reserver) check(ctx context.Context, w effects.Write, charges []charge) (worst outcome) {
	w.DryRun = true
	for _, c := range charges {
		if result := r.ask(ctx, w, c, false); result.mayClear {
			worst = result
		} else if result.err != nil {
			return result
		}
	}
	return worst
}

// reserveInOrder goes one quota at a time, in the same order on every replica. Otherwise two writes
// could each take the last of one quota, and refuse each other.
func (r *Reserver) reserveInOrder(ctx context.Context, w effects.Write, charges []charge) (withdraw func(), failure outcome) {
	nonces := map[string]string{}
	// What cannot be given back in time expires.
	withdraw = func() {
		for _, c := range charges {
			if nonce := nonces[c.ledger.GetName()]; nonce != "" {
				r.submit(ctx, c.ledger.GetName(), pendingEdit{edit: withdrawal(c.Key, nonce)})
			}
		}
	}
	for i, c := range charges {
		provisional := slices.ContainsFunc(charges[i+1:], func(later charge) bool { return !later.advisory() })
		result := r.ask(ctx, w, c, provisional)
		if result.err != nil {
			withdraw()
			return nil, result
		}
		nonces[c.ledger.GetName()] = result.soleNonce
	}
	return withdraw, outcome{}
}

// ask puts one charge to its quota. Its error is a *Refusal or ErrStale.
func (r *Reserver) ask(ctx context.Context, w effects.Write, c charge, provisional bool) outcome {
	if c.advisory() {
		ctx, cancel := context.WithTimeout(ctx, effects.AdvisoryWait)
		defer cancel()
		return outcome{soleNonce: r.put(ctx, w, c, provisional).soleNonce}
	}
	result := r.put(ctx, w, c, provisional)
	if _, refused := errors.AsType[*effects.Refusal](result.err); result.err != nil && !refused && !errors.Is(result.err, effects.ErrStale) {
		result.err = effects.Unavailable(c.rule, "reserve quota "+c.ledger.GetName(), result.err)
	}
	return result
}
