package quota

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// maxReservations bounds a quota's size, and with it the cost of each write to it.
const maxReservations = 1000

// An edit changes a quota's reservations in memory. It runs again, on the newer quota, when the write conflicts.
type edit func(*quotaapi.Quota) outcome

// outcome is the result of an edit.
type outcome struct {
	err error
	// mayClear says that the refusal is only due to reservations, and onlyProvisional that it is due to provisional ones.
	mayClear, onlyProvisional bool
	// onlyAllowances says that the write would fit if allowances were given back.
	onlyAllowances bool
	changed        bool
	// soleNonce is set when the reservation stands for this write alone, which may then withdraw it.
	soleNonce string
}

// reservation checks the charge against the quota, and records it.
func reservation(w effects.Write, c charge, provisional bool) edit {
	return func(quota *quotaapi.Quota) outcome {
		refused := refuse(quota, w, c)
		if _, wanted := quota.Status.Reservations[wantedKey]; refused.onlyAllowances && !w.DryRun && !wanted {
			quota.Status.Reservations[wantedKey] = quotaapi.Reservation{Amount: corev1.ResourceList{}, Nonce: effects.NewNonce(), Provisional: true}
			refused.changed = true
		}
		if refused.err != nil || w.DryRun {
			return refused
		}
		return outcome{changed: true, soleNonce: record(quota, w, c, effects.NewNonce(), provisional)}
	}
}

// record adds a reservation, and returns the nonce if that stands for this write alone.
func record(quota *quotaapi.Quota, w effects.Write, c charge, nonce string, provisional bool) (soleNonce string) {
	earlier, shared := quota.Status.Reservations[c.Key]
	entry := quotaapi.Reservation{Amount: quotamath.Max(earlier.Amount, c.Amount), Counted: earlier.Counted, Nonce: nonce, Provisional: provisional}
	if shared {
		// Under a nonce that nobody knows, it cannot be withdrawn.
		entry.Nonce, entry.Provisional, nonce = effects.NewNonce(), false, ""
	}
	switch known := earlier.Creates(); {
	case w.Replaces != "" || w.UID == "":
	case !shared || earlier.UID == w.UID:
		entry.UID = w.UID
	case slices.Contains(known, w.UID):
		entry.UIDs = known
	case len(known) > 0 && sharedCreates(quota) < maxReservations:
		entry.UIDs = append(slices.Clip(known), w.UID)
	}
	quota.Status.Reservations[c.Key] = entry
	return nonce
}

func sharedCreates(quota *quotaapi.Quota) (count int) {
	for _, entry := range quota.Status.Reservations {
		count += len(entry.UIDs)
	}
	return count
}

// refuseUncounted refuses a charge unless the quota is the one that it was decided on, and has a count for it.
func refuseUncounted(quota *quotaapi.Quota, w effects.Write, c charge) error {
	if string(quota.UID) != c.ledger.GetUid() || quota.Generation != c.ledger.GetGeneration() {
		return effects.ErrStale
	}
	if names := quotaapi.Names(c.Amount); !quota.HasCounted(w.Namespace) || !quota.Status.HasUsed(names) {
		return &effects.Refusal{Rule: c.rule, Code: quotaapi.CodeNotCounted, Message: quota.NotCounted(names), Retry: true}
	}
	return nil
}

func refuse(quota *quotaapi.Quota, w effects.Write, c charge) outcome {
	if err := refuseUncounted(quota, w, c); err != nil {
		return outcome{err: err}
	}
	if message := quota.Excess(c.Demand); message != "" {
		mayClear := quota.FitsButForReservations(c.Demand)
		return outcome{
			err:             &effects.Refusal{Rule: c.rule, Code: quotaapi.CodeExceeded, Message: message, Retry: mayClear},
			mayClear:        mayClear,
			onlyProvisional: mayClear && quota.CertainExcess(c.Demand) == "",
			onlyAllowances:  mayClear && quota.FitsButForAllowances(c.Demand),
		}
	}
	if _, renews := quota.Status.Reservations[c.Key]; !renews && len(quota.Status.Reservations) >= maxReservations {
		return outcome{err: fmt.Errorf("it has %d reservations waiting for a recount, which is the most it can hold", maxReservations)}
	}
	return outcome{}
}

// withdrawal drops a reservation, unless another write has come to rely on it.
func withdrawal(key quotaapi.Key, nonce string) edit {
	return func(quota *quotaapi.Quota) outcome {
		if quota.Status.Reservations[key].Nonce != nonce {
			return outcome{}
		}
		delete(quota.Status.Reservations, key)
		return outcome{changed: true}
	}
}
