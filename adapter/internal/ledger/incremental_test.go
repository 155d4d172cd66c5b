package ledger

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
)

// wantAfterCounting counts the creations for quota a as it is stored, and checks what that leaves.
func wantAfterCounting(t *testing.T, w *world, r *replica, created quota.Creations, want quota.NextAction, wantUsed, wantReserved int64) {
	t.Helper()
	got := r.recounter.CountCreations(t.Context(), r.plan.Load(), r.quotas.cached()[0], created)
	if _, used, reserved := w.balance("a"); got != want || used != wantUsed || reserved != wantReserved {
		t.Errorf("action %d with %d used and %d reserved; want %d, %d and %d", got, used, reserved, want, wantUsed, wantReserved)
	}
}

func creationOf(p pod) quota.Creations {
	return quota.Creations{p.key(): {UID: p.UID, Seen: time.Now()}}
}

func admitUpdate(t *testing.T, r *replica) {
	t.Helper()
	old := newPod("left", "web", 1)
	if old.ResourceVersion = "99"; r.admit(t.Context(), old, newPod("left", "web", 3)) != nil {
		t.Error("the update was refused")
	}
}

func TestCountingCreationsCountsACreateWithoutAList(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		web := newPod("left", "web", 3)
		mustAdmit(t, r, web)
		wantAfterCounting(t, w, r, quota.Creations{}, quota.CountAgain, 0, 3)
		// The pod is not in the world, so a list would not have found it.
		wantAfterCounting(t, w, r, creationOf(web), quota.NoAction, 3, 0)
	})
}

func TestCountingCreationsDoesNotCountAnObjectTwice(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		web := newPod("left", "web", 3)
		w.do(func() { w.store(web) })
		r.recount(t.Context())
		mustAdmit(t, r, web)
		wantAfterCounting(t, w, r, creationOf(web), quota.NoAction, 3, 0)
	})
}

func TestAnOldCreationDoesNotReplaceAListedObject(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		earlier, later := newPod("left", "web", 1), newPod("left", "web", 5)
		later.UID = "later"
		w.do(func() { w.store(later) })
		r.recount(t.Context())
		mustAdmit(t, r, earlier)
		wantAfterCounting(t, w, r, creationOf(earlier), quota.CountAgain, 5, 0)
	})
}

func TestWhatCountingCreationsLeavesToARecount(t *testing.T) {
	for name, c := range map[string]struct {
		happen         func(*testing.T, *world, *replica) quota.Creations
		want           quota.NextAction
		used, reserved int64
	}{
		"an object that reserved nothing": {want: quota.RecountNow, happen: func(*testing.T, *world, *replica) quota.Creations {
			return creationOf(newPod("left", "unjudged", 1))
		}},
		"a create that was never stored": {want: quota.RecountLater, reserved: 2, happen: func(t *testing.T, w *world, r *replica) quota.Creations {
			mustAdmit(t, r, newPod("left", "refused", 2))
			wantAfterCounting(t, w, r, nil, quota.CountAgain, 0, 2)
			return nil
		}},
		"an update": {want: quota.RecountNow, reserved: 2, happen: func(t *testing.T, _ *world, r *replica) quota.Creations {
			admitUpdate(t, r)
			return nil
		}},
		"an update that was never stored": {want: quota.RecountLater, reserved: 2, happen: func(t *testing.T, w *world, r *replica) quota.Creations {
			admitUpdate(t, r)
			wantAfterCounting(t, w, r, nil, quota.RecountNow, 0, 2)
			return nil
		}},
		"another object of a reserved name": {want: quota.RecountNow, reserved: 2, happen: func(t *testing.T, _ *world, r *replica) quota.Creations {
			unjudged := newPod("left", "web", 2)
			mustAdmit(t, r, unjudged)
			unjudged.UID = "other"
			return creationOf(unjudged)
		}},
		"a count that has since failed": {want: quota.RecountNow, happen: func(t *testing.T, _ *world, r *replica) quota.Creations {
			failed, cancel := context.WithCancel(t.Context())
			cancel()
			r.recount(failed)
			return nil
		}},
		"another replica's count": {want: quota.RecountNow, used: 4, reserved: 1, happen: func(t *testing.T, w *world, r *replica) quota.Creations {
			w.do(func() { w.store(newPod("left", "seen-by-the-other", 4)) })
			newReplica(w, r.link.dice, r.link.faulty, DefaultExpiry, usualTerms).recount(t.Context())
			mustAdmit(t, r, newPod("left", "web", 1))
			return creationOf(newPod("left", "web", 1))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withReplica(t, func(t *testing.T, w *world, r *replica) {
				created := c.happen(t, w, r)
				time.Sleep(matchWithin + time.Second)
				wantAfterCounting(t, w, r, created, c.want, c.used, c.reserved)
			})
		})
	}
}

func TestAnObjectThatCameAndWentHoldsNothing(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		mustAdmit(t, r, newPod("left", "brief", 3))
		r.tombstones.Add(types.UID("brief"))
		wantAfterCounting(t, w, r, nil, quota.NoAction, 0, 0)
	})
}
