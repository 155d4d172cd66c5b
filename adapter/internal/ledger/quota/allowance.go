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

// AllowanceTerms say when a quota is busy and roomy enough for an allowance. The zero value means never.
type AllowanceTerms struct {
	// Demand is the fewest writes in the last demandWindow, and Smallest the fewest that the allowance must hold.
	Demand, Smallest int
	// Room is how many times over the allowance must fit in the quota.
	Room int64
}

// TermsFor permits no allowance that could expire before the last write that it admits has ended.
// margin is how much longer than any write a reservation lasts.
func TermsFor(margin time.Duration) AllowanceTerms {
	if margin < allowanceLife {
		return AllowanceTerms{}
	}
	return AllowanceTerms{Demand: 8, Smallest: 16, Room: 4}
}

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

// spend admits a write if the allowance covers it, and returns the nonce that its reservation will have.
func (a *allowance) spend(w effects.Write, c charge) (nonce string, covered bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.recent = append(a.lately(now), request{now, c.Amount})
	// The monotonic clock stands still while a machine is suspended, so the wall clock is asked too.
	if !now.Before(a.until) || !now.Round(0).Before(a.until) || len(a.unrecorded) >= maxUnrecorded || !a.covers(w, c) {
		return "", false
	}
	spent := spending{w, c, effects.NewNonce()}
	a.left, a.unrecorded = quotamath.Subtract(a.left, c.Amount), append(a.unrecorded, spent)
	return spent.nonce, true
}

func (a *allowance) lately(now time.Time) []request {
	for len(a.recent) > 0 && (now.Sub(a.recent[0].at) > demandWindow || len(a.recent) > maxUnrecorded) {
		a.recent = a.recent[1:]
	}
	return a.recent
}

func (a *allowance) covers(w effects.Write, c charge) bool {
	for name, amount := range c.Amount {
		// The allowance was held to the quota's own limit, and a rule may name a lower one.
		if limit, limited := c.Limit[name]; amount.Cmp(a.left[name]) > 0 || limited && limit.Cmp(a.basis.Spec.Quota.Hard[name]) < 0 {
			return false
		}
	}
	return refuseUncounted(a.basis, w, c) == nil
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
	granted := a.size(quota, now)
	if granted != nil {
		quota.Status.Reservations[a.key] = quotaapi.Reservation{Amount: granted, Nonce: effects.NewNonce(), Provisional: true}
		if a.due.IsZero() {
			a.due = now.Add(allowanceTurn)
		}
	}
	// The write may or may not be stored, so until then only what both allowances cover is spent.
	a.left = quotamath.Subtract(a.left, quotamath.SubtractWithNonNegativeResult(a.left, granted))
	return held || recorded > 0 || granted != nil, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.left, a.basis, a.unrecorded = granted, quota, slices.Delete(a.unrecorded, 0, recorded)
		for _, spent := range a.unrecorded {
			a.left = quotamath.Subtract(a.left, spent.charge.Amount)
		}
		if a.until, a.due = now.Add(allowanceLife), now.Add(allowanceTurn); granted == nil {
			a.until, a.due = time.Time{}, time.Time{}
		}
	}
}

// size gives nil if the quota is not busy, or too full to spare an allowance.
func (a *allowance) size(quota *quotaapi.Quota, now time.Time) corev1.ResourceList {
	terms, recent, hard := a.terms.Load(), a.lately(now), quota.Spec.Quota.Hard
	_, wantedBack := quota.Status.Reservations[wantedKey]
	if terms.Demand == 0 || len(recent) < terms.Demand || wantedBack || len(quota.Status.Reservations) > maxReservations-maxUnrecorded {
		return nil
	}
	var largest corev1.ResourceList
	for _, each := range recent {
		largest = quotamath.Max(largest, each.amount)
	}
	largest = quotamath.Mask(largest, quotamath.ResourceNames(hard))
	if quota.Status.ObservedGeneration != quota.Generation || len(largest) == 0 || !quota.Status.HasUsed(quotamath.ResourceNames(largest)) {
		return nil
	}
	for writes := allowanceGrowth * len(recent); writes >= terms.Smallest; writes = writes * 3 / 4 {
		if quota.Excess(quotaapi.Demand{Key: a.key, Amount: times(largest, int64(writes)*terms.Room), Limit: hard}) == "" {
			return times(largest, int64(writes))
		}
	}
	return nil
}

func times(amounts corev1.ResourceList, factor int64) corev1.ResourceList {
	product := make(corev1.ResourceList, len(amounts))
	for name, amount := range amounts {
		amount = amount.DeepCopy()
		amount.Mul(factor) // What overflows 64 bits goes on as a big number.
		product[name] = amount
	}
	return product
}

// untilDue says how soon the quota must be written, if it may hold the allowance.
func (a *allowance) untilDue() (_ time.Duration, held bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Until(a.due), !a.due.IsZero()
}

// abandon leaves the allowance to expire, since it may cover writes that will now never be recorded.
func (a *allowance) abandon() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.key, a.left, a.unrecorded = quotaapi.AllowanceKey(effects.NewNonce()), nil, nil
	a.until, a.due = time.Time{}, time.Time{}
}
