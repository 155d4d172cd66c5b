package quota

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	// An allowance is renewed or given back after allowanceTurn, and is not spent after allowanceLife.
	allowanceTurn = 2 * time.Second
	allowanceLife = allowanceTurn + time.Second
	// An allowance is meant to hold allowanceGrowth times the writes of the last demandWindow.
	demandWindow    = time.Second
	allowanceGrowth = 8
	// maxUnrecorded bounds the reservations that one allowance adds to a quota at once.
	maxUnrecorded = maxReservations / 4
)

// wantedKey holds nothing. While a quota has it, a write waits for allowances to be given back, and none is taken.
var wantedKey = quotaapi.AllowanceKey("wanted")

// allowance is a reservation that one replica takes ahead of the writes that will use it, because
// a write to the quota costs the API server more than the write that it admits. What is spent stays
// covered by it until the very write that replaces it with the spenders' own reservations.
type allowance struct {
	// terms are read at each renewal, as they change when the replica drains.
	terms *atomic.Pointer[AllowanceTerms]

	mu  sync.Mutex
	key quotaapi.Key
	// left may be spent before until. basis is the quota that it was stored in.
	left  corev1.ResourceList
	until time.Time
	basis *quotaapi.Quota
	// due is when the quota must next be written. It is zero while that cannot hold the allowance.
	due        time.Time
	unrecorded []spending
	recent     []request
}

// spending is a write that an allowance covers, with the nonce that its reservation will have.
type spending struct {
	write  effects.Write
	charge charge
	nonce  string
}

type request struct {
	at     time.Time
	amount corev1.ResourceList
}

func newAllowance(terms *atomic.Pointer[AllowanceTerms]) *allowance {
	return &allowance{terms: terms, key: quotaapi.AllowanceKey(effects.NewNonce())}
}

// spend admits a write if the allowance covers it.
func (a *allowance) spend(spent spending) (covered bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.recent = append(a.lately(now), request{now, spent.charge.Amount})
	// The monotonic clock stands still while a machine is suspended, so the wall clock is asked too.
	if !now.Before(a.until) || !now.Round(0).Before(a.until) || len(a.unrecorded) >= maxUnrecorded || !a.covers(spent.write, spent.charge) {
		return false
	}
	a.left, a.unrecorded = quotamath.Subtract(a.left, spent.charge.Amount), append(a.unrecorded, spent)
	return true
}

func (a *allowance) lately(now time.Time) []request {
	for len(a.recent) > 0 && (now.Sub(a.recent[0].at) > demandWindow || len(a.recent) > maxUnrecorded) {
		a.recent = a.recent[1:]
	}
	return a.recent
}

func (a *allowance) covers(w effects.Write, c charge) bool {
	for name, amount := range c.Amount {
		if amount.Cmp(a.left[name]) > 0 {
			return false
		}
	}
	return mayCover(a.basis, w, c)
}

// mayCover reports whether an allowance in this quota can stand for the write.
func mayCover(quota *quotaapi.Quota, w effects.Write, c charge) bool {
	for name, limit := range c.Limit {
		// An allowance is held to the quota's own limit, and a rule may name a lower one.
		if hard, limited := quota.Spec.Quota.Hard[name]; !limited || limit.Cmp(hard) < 0 {
			return false
		}
	}
	return refuseUncounted(quota, w, c) == nil
}

// extend edits a quota so that the allowance covers the writes too, or else leaves it alone and returns nil.
// It records nothing, since every reservation makes each later write to the quota dearer.
// Call stored once the edited quota is known to be the live one.
func (a *allowance) extend(quota *quotaapi.Quota, writes []spending) (stored func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, carried := time.Now(), len(a.unrecorded)
	if a.until.IsZero() || !now.Before(a.due) || carried+len(writes) > maxUnrecorded ||
		slices.ContainsFunc(writes, func(each spending) bool { return !mayCover(quota, each.write, each.charge) }) {
		return nil
	}
	spent := corev1.ResourceList{}
	for _, each := range slices.Concat(a.unrecorded, writes) {
		quotaapi.AddTo(spent, each.charge.Amount)
	}
	if !a.fits(quota, spent) {
		return nil
	}
	granted := a.size(quota, spent, now)
	quota.Status.Reservations[a.key] = quotaapi.Reservation{Amount: quotamath.Add(spent, granted), Nonce: effects.NewNonce(), Provisional: true}
	a.limitTo(granted)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.grant(quota, granted, a.unrecorded[carried:])
		a.unrecorded = append(a.unrecorded, writes...)
	}
}

// limitTo precedes a write that may or may not be stored: until it ends, only what both allowances cover is spent.
func (a *allowance) limitTo(granted corev1.ResourceList) {
	a.left = quotamath.Subtract(a.left, quotamath.SubtractWithNonNegativeResult(a.left, granted))
}

// grant follows the write that stored the allowance.
func (a *allowance) grant(quota *quotaapi.Quota, granted corev1.ResourceList, spentMeanwhile []spending) {
	a.left, a.basis = granted, quota
	for _, spent := range spentMeanwhile {
		a.left = quotamath.Subtract(a.left, spent.charge.Amount)
	}
}

// renew edits a quota: it records what was spent, lets others edit, and takes a new allowance of
// what is left. Call stored once the edited quota is known to be the live one.
func (a *allowance) renew(quota *quotaapi.Quota, others func()) (changed bool, stored func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, recorded := time.Now(), len(a.unrecorded)
	_, held := quota.Status.Reservations[a.key]
	delete(quota.Status.Reservations, a.key)
	for _, spent := range a.unrecorded {
		// A recount may have counted the object already, so this is no sure reason to refuse another write.
		// Nor does it become one by being recorded again, after a write whose answer was lost.
		if quota.Status.Reservations[spent.charge.Key].Nonce != spent.nonce {
			record(quota, spent.write, spent.charge, spent.nonce, true)
		}
	}
	others()
	granted := a.size(quota, nil, now)
	if granted != nil {
		quota.Status.Reservations[a.key] = quotaapi.Reservation{Amount: granted, Nonce: effects.NewNonce(), Provisional: true}
		if a.due.IsZero() {
			a.due = now.Add(allowanceTurn)
		}
	}
	a.limitTo(granted)
	return held || recorded > 0 || granted != nil, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.unrecorded = slices.Delete(a.unrecorded, 0, recorded)
		a.grant(quota, granted, a.unrecorded)
		if a.until, a.due = now.Add(allowanceLife), now.Add(allowanceTurn); granted == nil {
			a.until, a.due = time.Time{}, time.Time{}
		}
	}
}

// untilDue says how soon the quota must be written, if it may hold the allowance.
func (a *allowance) untilDue() (_ time.Duration, held bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Until(a.due), !a.due.IsZero()
}

// recall makes the allowance due at once, if the quota may hold it.
func (a *allowance) recall() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := time.Now(); a.due.After(now) {
		a.due = now
	}
}

// abandon leaves the allowance to expire, since it may cover writes that will now never be recorded.
func (a *allowance) abandon() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.key, a.left, a.unrecorded = quotaapi.AllowanceKey(effects.NewNonce()), nil, nil
	a.until, a.due = time.Time{}, time.Time{}
}
