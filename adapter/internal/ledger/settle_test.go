package ledger

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// settled settles quota a as it is stored, and checks what that leaves.
func settled(t *testing.T, w *world, r *replica, arrived arrivals, want remedy, wantUsed, wantReserved int64) {
	t.Helper()
	got := r.recounter.settle(t.Context(), newPlan(description), r.quotas.cached()[0], arrived)
	if _, used, reserved := w.balance("a"); got != want || used != wantUsed || reserved != wantReserved {
		t.Errorf("remedy %d with %d used and %d reserved; want %d, %d and %d", got, used, reserved, want, wantUsed, wantReserved)
	}
}

func arrivalOf(p pod) arrivals { return arrivals{keyOf(pods, p.object()): {p.UID, time.Now()}} }

func admitUpdate(t *testing.T, r *replica) {
	t.Helper()
	old := newPod("left", "web", 1)
	if old.ResourceVersion = "99"; r.admit(t.Context(), old, newPod("left", "web", 3)) != nil {
		t.Error("the update was refused")
	}
}

func TestSettlingCountsACreateWithoutAList(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		web := newPod("left", "web", 3)
		mustAdmit(t, r, web)
		settled(t, w, r, arrivals{}, settleAgain, 0, 3)
		// The pod is not in the world, so a list would not have found it.
		settled(t, w, r, arrivalOf(web), nothing, 3, 0)
	})
}

func TestSettlingDoesNotCountAnObjectTwice(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		web := newPod("left", "web", 3)
		w.do(func() { w.store(web) })
		r.recount(t.Context())
		mustAdmit(t, r, web)
		settled(t, w, r, arrivalOf(web), nothing, 3, 0)
	})
}

func TestAnOldArrivalDoesNotReplaceAListedObject(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		earlier, later := newPod("left", "web", 1), newPod("left", "web", 5)
		later.UID = "later"
		w.do(func() { w.store(later) })
		r.recount(t.Context())
		mustAdmit(t, r, earlier)
		settled(t, w, r, arrivalOf(earlier), settleAgain, 5, 0)
	})
}

func TestWhatSettlingLeavesToARecount(t *testing.T) {
	for name, c := range map[string]struct {
		happen         func(*testing.T, *world, *replica) arrivals
		want           remedy
		used, reserved int64
	}{
		"an object that reserved nothing": {want: recountNow, happen: func(*testing.T, *world, *replica) arrivals {
			return arrivalOf(newPod("left", "unjudged", 1))
		}},
		"a create that was never stored": {want: recountLater, reserved: 2, happen: func(t *testing.T, w *world, r *replica) arrivals {
			mustAdmit(t, r, newPod("left", "refused", 2))
			settled(t, w, r, nil, settleAgain, 0, 2)
			return nil
		}},
		"an update": {want: recountNow, reserved: 2, happen: func(t *testing.T, _ *world, r *replica) arrivals {
			admitUpdate(t, r)
			return nil
		}},
		"an update that was never stored": {want: recountLater, reserved: 2, happen: func(t *testing.T, w *world, r *replica) arrivals {
			admitUpdate(t, r)
			settled(t, w, r, nil, recountNow, 0, 2)
			return nil
		}},
		"another object of a reserved name": {want: recountNow, reserved: 2, happen: func(t *testing.T, _ *world, r *replica) arrivals {
			unjudged := newPod("left", "web", 2)
			mustAdmit(t, r, unjudged)
			unjudged.UID = "other"
			return arrivalOf(unjudged)
		}},
		"a count that has since failed": {want: recountNow, happen: func(t *testing.T, _ *world, r *replica) arrivals {
			failed, cancel := context.WithCancel(t.Context())
			cancel()
			r.recount(failed)
			return nil
		}},
		"another replica's count": {want: recountNow, used: 4, reserved: 1, happen: func(t *testing.T, w *world, r *replica) arrivals {
			w.do(func() { w.store(newPod("left", "seen-by-the-other", 4)) })
			newReplica(w, r.link.dice, r.link.faulty, DefaultExpiry, usualTerms).recount(t.Context())
			mustAdmit(t, r, newPod("left", "web", 1))
			return arrivalOf(newPod("left", "web", 1))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withReplica(t, func(t *testing.T, w *world, r *replica) {
				arrived := c.happen(t, w, r)
				time.Sleep(meetWithin + time.Second)
				settled(t, w, r, arrived, c.want, c.used, c.reserved)
			})
		})
	}
}

func TestAnObjectThatCameAndWentHoldsNothing(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		mustAdmit(t, r, newPod("left", "brief", 3))
		r.recounter.sightings.deleted(types.UID("brief"))
		settled(t, w, r, nil, nothing, 0, 0)
	})
}
