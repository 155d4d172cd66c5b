package quota

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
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

// size gives what to reserve ahead, beside what is spent. It is nil if the quota is not busy, or too full to spare any.
func (a *allowance) size(quota *quotaapi.Quota, spent corev1.ResourceList, now time.Time) corev1.ResourceList {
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
		if a.fits(quota, quotamath.Add(spent, times(largest, int64(writes)*terms.Room))) {
			return times(largest, int64(writes))
		}
	}
	return nil
}

// fits reports whether the quota has room for an allowance of this amount, in place of the one that it holds.
func (a *allowance) fits(quota *quotaapi.Quota, amount corev1.ResourceList) bool {
	others := quota.Status.Reserved(func(key quotaapi.Key, _ quotaapi.Reservation) bool { return key != a.key })
	taken := quotamath.Add(quotamath.Add(quota.Status.Total.Used, others), amount)
	within, _ := quotamath.LessThanOrEqual(quotamath.Mask(taken, quotamath.ResourceNames(amount)), quota.Spec.Quota.Hard)
	return within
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
