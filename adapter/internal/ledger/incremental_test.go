package ledger

import (
	"cmp"
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
)

// wantAfterCounting counts the changes for quota a as it is stored, and checks what that leaves.
func wantAfterCounting(t *testing.T, w *world, r *replica, changes *quota.Changes, want quota.NextAction, wantUsed, wantReserved int64) {
	t.Helper()
	lists := w.lists
	changes = cmp.Or(changes, quota.NewChanges())
	namespaces := len(changes.Namespaces)
	got := r.recounter.CountChanges(t.Context(), r.plan.Load(), r.quotas.cached()[0], changes)
	if _, used, reserved := w.balance("a"); got != want || used != wantUsed || reserved != wantReserved {
		t.Errorf("action %d with %d used and %d reserved; want %d, %d and %d", got, used, reserved, want, wantUsed, wantReserved)
	}
	if w.lists > lists+namespaces {
		t.Errorf("%d lists for %d changed namespaces", w.lists-lists, namespaces)
	}
}

func creationOf(p pod) *quota.Changes {
	changes := quota.NewChanges()
	changes.Created[p.key()] = quota.Creation{UID: p.UID, Seen: time.Now()}
	return changes
}

func (w *world) stored(p pod) pod {
	w.do(func() { w.store(p) })
	return w.pods[types.NamespacedName{Namespace: p.Namespace, Name: p.Name}]
}

// admitUpdate admits a change of a counted pod from 1 to 3.
func admitUpdate(t *testing.T, w *world, r *replica) {
	t.Helper()
	old := w.stored(newPod("left", "web", 1))
	if r.recount(t.Context()); r.admit(t.Context(), old, newPod("left", "web", 3)) != nil {
		t.Error("the update was refused")
	}
}

func TestCountingCreationsCountsACreateWithoutAList(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		web := newPod("left", "web", 3)
		mustAdmit(t, r, web)
		wantAfterCounting(t, w, r, nil, quota.CountAgain, 0, 3)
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

func TestWhatCountingChangesMakesOf(t *testing.T) {
	for name, c := range map[string]struct {
		happen         func(*testing.T, *world, *replica) *quota.Changes
		want           quota.NextAction
		used, reserved int64
	}{
		"an object that reserved nothing": {used: 1, happen: func(_ *testing.T, w *world, _ *replica) *quota.Changes {
			return creationOf(w.stored(newPod("left", "unjudged", 1)))
		}},
		"a create that was never stored": {want: quota.CountAgain, reserved: 2, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
			mustAdmit(t, r, newPod("left", "refused", 2))
			wantAfterCounting(t, w, r, nil, quota.CountAgain, 0, 2)
			return nil
		}},
		"a create that the watch missed": {used: 2, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
			mustAdmit(t, r, newPod("left", "web", 2))
			wantAfterCounting(t, w, r, nil, quota.CountAgain, 0, 2)
			w.stored(newPod("left", "web", 2))
			return nil
		}},
		"expired creates, of which one was stored late": {used: 2, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
			mustAdmit(t, r, newPod("left", "late", 2))
			mustAdmit(t, r, newPod("left", "refused", 3))
			for range 2 {
				wantAfterCounting(t, w, r, nil, quota.CountAgain, 0, 5)
				time.Sleep(DefaultExpiry / 2)
			}
			w.stored(newPod("left", "late", 2))
			return nil
		}},
		"an expired allowance": {want: quota.RecountNow, reserved: 9, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
			crashing := newReplica(w, r.link.dice, r.link.faulty, DefaultExpiry, quota.AllowanceTerms{Demand: 1, Smallest: 1, Room: 1})
			mustAdmit(t, crashing, newPod("left", "web", 1))
			crashing.link.dead.Store(true)
			wantAfterCounting(t, w, r, nil, quota.CountAgain, 0, 9)
			time.Sleep(DefaultExpiry)
			return nil
		}},
		"an update": {used: 3, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
			admitUpdate(t, w, r)
			w.stored(newPod("left", "web", 3))
			return nil
		}},
		"an update that was never stored": {want: quota.CountAgain, used: 1, reserved: 2, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
			admitUpdate(t, w, r)
			wantAfterCounting(t, w, r, nil, quota.CountAgain, 1, 2)
			return nil
		}},
		"another object of a reserved name": {want: quota.CountAgain, used: 2, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
			unjudged := newPod("left", "web", 2)
			mustAdmit(t, r, unjudged)
			unjudged.UID = "other"
			return creationOf(w.stored(unjudged))
		}},
		"a pod that has finished, and one that is deleted": {used: 1, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
			finished, deleted, changes := w.stored(newPod("left", "finished", 2)), w.stored(newPod("left", "deleted", 4)), quota.NewChanges()
			w.stored(newPod("left", "running", 1))
			r.recount(t.Context())
			finished.CPU = 0
			changes.Modified[w.stored(finished).key()] = time.Now()
			delete(w.pods, types.NamespacedName{Namespace: "left", Name: "deleted"})
			r.tombstones.Add(deleted.UID)
			changes.Deleted.Insert(deleted.key())
			return changes
		}},
		"a namespace that has changed": {used: 3, happen: func(_ *testing.T, w *world, _ *replica) *quota.Changes {
			changes := quota.NewChanges()
			changes.Namespaces[w.stored(newPod("both", "brought", 3)).Namespace] = "2"
			return changes
		}},
		"a count that has since failed": {want: quota.RecountNow, happen: func(t *testing.T, _ *world, r *replica) *quota.Changes {
			failed, cancel := context.WithCancel(t.Context())
			cancel()
			r.recount(failed)
			return nil
		}},
		"another replica's count": {want: quota.RecountNow, used: 4, reserved: 1, happen: func(t *testing.T, w *world, r *replica) *quota.Changes {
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
