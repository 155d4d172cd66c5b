package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// hookedStore lets a test stand in for each update, which it may carry out.
type hookedStore struct {
	storage.Store[*quotaapi.Quota]
	hook atomic.Pointer[func(update func() error) error]
}

func (s *hookedStore) Update(ctx context.Context, quota *quotaapi.Quota) (stored *quotaapi.Quota, err error) {
	update := func() (err error) {
		stored, err = s.Store.Update(ctx, quota)
		return err
	}
	if hook := s.hook.Load(); hook != nil {
		err = (*hook)(update)
	} else {
		err = update()
	}
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// busyQuota is quota a, with its limit of 14, and a replica that holds an allowance of it.
type busyQuota struct {
	*testing.T
	*world
	replica *replica
	store   *hookedStore
	pods    int
}

// withAllowance starts with one pod stored and reserved, and 8 more allowed.
func withAllowance(t *testing.T, test func(*busyQuota)) {
	synctest.Test(t, func(t *testing.T) {
		q := &busyQuota{T: t, world: newWorld()}
		q.replica = q.newReplica(quota.AllowanceTerms{Demand: 1, Smallest: 1, Room: 1})
		q.store = &hookedStore{Store: q.replica.store.Store}
		q.replica.store.Store = q.store
		q.replica.recount(t.Context())
		q.create(q.replica, 1)
		q.wantReserved(1 + allowanceGrowth)
		test(q)
		time.Sleep(time.Minute)
		for _, violation := range q.violations {
			t.Error(violation)
		}
	})
}

func (q *busyQuota) newReplica(terms quota.AllowanceTerms) *replica {
	return newReplica(q.world, newDice(1, 1), new(atomic.Bool), DefaultExpiry, terms)
}

// create tries that many pods, stores those that are admitted, and returns their number.
func (q *busyQuota) create(r *replica, count int) (admitted int) {
	for range count {
		var next pod
		q.do(func() { q.pods++; next = newPod("left", fmt.Sprint(q.pods), 1) })
		if r.admit(q.Context(), pod{}, next) == nil {
			q.do(func() { q.world.store(next) })
			admitted++
		}
	}
	return admitted
}

// spend is create for as long as the allowance covers it, and never waits for a write.
func (q *busyQuota) spend() (admitted int) {
	for {
		ctx, cancel := context.WithCancel(q.Context())
		cancel()
		var next pod
		q.do(func() { q.pods++; next = newPod("left", fmt.Sprint(q.pods), 1) })
		if q.replica.admit(ctx, pod{}, next) != nil {
			return admitted
		}
		q.do(func() { q.world.store(next) })
		admitted++
	}
}

func (q *busyQuota) wantReserved(want int64) {
	q.Helper()
	q.do(func() {
		if _, _, reserved := q.balance("a"); reserved != want {
			q.Errorf("%d is reserved, want %d: %+v", reserved, want, latest(q.quotas["a"]).Status.Reservations)
		}
	})
}

func (q *busyQuota) onUpdate(hook func(update func() error) error) { q.store.hook.Store(&hook) }

func TestAnAllowanceAdmitsWithoutWritingAndIsThenGivenBack(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		if admitted := q.create(q.replica, 3); admitted != 3 || q.replica.reservationWrites() != 1 {
			q.Errorf("%d were admitted, with %v writes in all", admitted, q.replica.reservationWrites())
		}
		time.Sleep(allowanceLife)
		q.wantReserved(4)
		q.replica.recount(q.Context())
		q.wantReserved(0)
	})
}

func TestAllowancesKeepNothingOutThatFits(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		admitted := 1 + q.create(q.replica, 2)
		q.replica.recount(q.Context()) // It counts two pods whose reservations are yet to be recorded.
		recounted := time.AfterFunc(allowanceLife, func() { q.replica.recount(q.Context()) })
		defer recounted.Stop()
		if admitted += q.create(q.newReplica(quota.AllowanceTerms{}), 20); int64(admitted) != limits["a"] {
			q.Errorf("%d were admitted", admitted)
		}
	})
}

func TestALostAllowanceInTheWayIsWorthARetry(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		q.replica.link.dead.Store(true)
		other := q.newReplica(quota.AllowanceTerms{})
		wantRefusal(q.T, other.admit(q.Context(), pod{}, newPod("left", "fits", 13)), true, "exceeded quota: a")
		wantRefusal(q.T, other.admit(q.Context(), pod{}, newPod("left", "large", 15)), false, "exceeded quota: a")
		other.recount(q.Context())
		time.Sleep(DefaultExpiry + time.Second)
		other.recount(q.Context())
		q.wantReserved(0)
	})
}

func TestAnAllowanceThatIsNotRenewedInTimeIsNotSpent(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		q.onUpdate(func(update func() error) error {
			time.Sleep(allowanceLife)
			return update()
		})
		time.Sleep(allowanceTurn - demandWindow/2)
		q.create(q.replica, 1)
		time.Sleep(allowanceLife - allowanceTurn + demandWindow/2)
		if admitted := q.spend(); admitted != 0 {
			q.Errorf("%d were admitted", admitted)
		}
	})
}

func TestWhatIsSpentDuringARenewalStaysCovered(t *testing.T) {
	// The new allowance is smaller than the old when another replica has filled the quota meanwhile.
	for _, filled := range []int{0, 5} {
		for name, answer := range map[string]error{"answered": nil, "lost": errLost} {
			t.Run(fmt.Sprint(name, " after ", filled), func(t *testing.T) {
				withAllowance(t, func(q *busyQuota) {
					q.create(q.newReplica(quota.AllowanceTerms{}), filled)
					time.Sleep(allowanceTurn - demandWindow/2)
					q.create(q.replica, 1)
					var during atomic.Int64
					q.onUpdate(func(update func() error) error {
						if err := update(); err != nil {
							return err
						}
						q.store.hook.Store(nil)
						during.Store(int64(q.spend()))
						return answer
					})
					time.Sleep(demandWindow)
					if q.spend(); during.Load() == 0 {
						q.Error("nothing was spent during the renewal")
					}
				})
			})
		}
	}
}

func TestSpendingThatCannotBeRecordedStaysCovered(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		q.create(q.replica, 3)
		q.onUpdate(func(func() error) error {
			q.store.hook.Store(nil)
			return apierrors.NewForbidden(schema.GroupResource{}, "a", errLost)
		})
		time.Sleep(allowanceLife)
		q.create(q.replica, 1)
		time.Sleep(allowanceLife)
		q.wantReserved(2 + allowanceGrowth)
	})
}

func TestAnAllowanceServesOnlyTheQuotaThatItWasTakenFrom(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		next := newPod("left", "web", 1)
		for name, change := range map[string]func(*gavelv1.Admission, *gavelv1.Charge){
			"another generation": func(_ *gavelv1.Admission, c *gavelv1.Charge) { c.Ledger.Generation++ },
			"another UID":        func(_ *gavelv1.Admission, c *gavelv1.Charge) { c.Ledger.Uid = "other" },
			"a new namespace": func(a *gavelv1.Admission, _ *gavelv1.Charge) {
				a.Object = newPod("right", "web", 1).admission().GetObject()
			},
			"a lower limit": func(_ *gavelv1.Admission, c *gavelv1.Charge) { c.Limit = c.GetAmount() },
			"a dry run":     func(a *gavelv1.Admission, _ *gavelv1.Charge) { a.DryRun = true },
		} {
			admission, decision := next.admission(), next.effects(pod{})
			change(admission, decision.GetCharges()[0])
			// With no time to wait, only the allowance can answer.
			hurried, cancel := context.WithCancel(q.Context())
			cancel()
			if _ = q.replica.commit(hurried, admission, decision); q.replica.allowanceCharges() > 0 {
				q.Fatalf("it covered %s", name)
			}
		}
		if mustAdmit(q.T, q.replica, next); q.replica.allowanceCharges() != 1 {
			q.Error("it did not cover the unchanged write")
		}
	})
}

func TestARefusedWriteGivesBackWhatItSpent(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		mustAdmit(q.T, q.replica, newPod("right", "all", limits["b"]))
		wantRefusal(q.T, q.replica.admit(q.Context(), pod{}, newPod("both", "web", 1)), true, "exceeded quota: b")
		time.Sleep(allowanceLife)
		q.wantReserved(1)
	})
}

func TestALostAnswerLeavesLateRecordsProvisional(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		q.create(q.replica, 5)
		q.replica.recount(q.Context())
		q.onUpdate(func(update func() error) error {
			if err := update(); err != nil {
				return err
			}
			q.store.hook.Store(nil)
			return errLost
		})
		time.Sleep(allowanceLife)
		recounted := time.AfterFunc(time.Second, func() { q.replica.recount(q.Context()) })
		defer recounted.Stop()
		mustAdmit(q.T, q.newReplica(quota.AllowanceTerms{}), newPod("left", "the-rest", 8))
	})
}

// keepBusy has the replica admit one name again and again, which takes no more room, until stop is called.
func (q *busyQuota) keepBusy() (stop func()) {
	ctx, stop := context.WithCancel(q.Context())
	go func() {
		for trigger.Sleep(ctx, demandWindow/2) {
			_ = q.replica.admit(ctx, pod{}, newPod("left", "1", 1))
		}
	}()
	return stop
}

func TestABusyReplicaGivesWayToALargeWrite(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		stop := q.keepBusy()
		mustAdmit(q.T, q.newReplica(quota.AllowanceTerms{}), newPod("left", "large", 13))
		stop()
		q.replica.recount(q.Context())
		q.do(func() {
			if _, wanted := latest(q.quotas["a"]).Status.Reservations[quotaapi.AllowanceKey("wanted")]; wanted {
				q.Error("no allowance can be taken again")
			}
		})
	})
}

func TestADrainingReplicaGivesItsAllowanceBack(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		defer q.keepBusy()()
		q.replica.Drain()
		time.Sleep(allowanceLife)
		q.wantReserved(1)
	})
}

func TestDryRunsAndRefusalsWriteNothingBesideAnAllowance(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		next := newPod("left", "web", 1)
		dryRun := next.admission()
		dryRun.DryRun = true
		if err := q.replica.commit(q.Context(), dryRun, next.effects(pod{})); err != nil {
			q.Error(err)
		}
		wantRefusal(q.T, q.replica.admit(q.Context(), pod{}, newPod("left", "large", 15)), false, "exceeded quota: a")
		if writes := q.replica.reservationWrites(); writes != 1 {
			q.Errorf("%v writes in all", writes)
		}
	})
}

func TestAShortExpiryPermitsNoAllowance(t *testing.T) {
	if none := (quota.AllowanceTerms{}); quota.TermsFor(allowanceLife-time.Second) != none || usualTerms == none {
		t.Error("an allowance must outlast its last write, and the default must permit one")
	}
}

// reservations counts the entries in the quota, the allowances among them.
func (q *busyQuota) reservations() (count int) {
	q.do(func() { count = len(latest(q.quotas["a"]).Status.Reservations) })
	return count
}

func TestASpentAllowanceGrowsAndRecordsNothingUntilItIsDue(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		if admitted := q.create(q.replica, allowanceGrowth+2); admitted != allowanceGrowth+2 || q.reservations() != 2 {
			q.Errorf("%d were admitted, with %d entries in the quota", admitted, q.reservations())
		}
		time.Sleep(allowanceLife)
		q.wantReserved(allowanceGrowth + 3)
		if q.reservations() != allowanceGrowth+3 {
			q.Errorf("%d writes were recorded", q.reservations())
		}
	})
}

func TestAnAllowanceGrowsToTheLimitAndNoFurther(t *testing.T) {
	for name, answer := range map[string]error{"answered": nil, "lost": errLost} {
		t.Run(name, func(t *testing.T) {
			withAllowance(t, func(q *busyQuota) {
				var during atomic.Int64
				q.onUpdate(func(update func() error) error {
					if err := update(); err != nil {
						return err
					}
					q.store.hook.Store(nil)
					during.Store(int64(q.spend()))
					return answer
				})
				if admitted := 1 + q.create(q.replica, 20); int64(admitted)+during.Load() != limits["a"] {
					q.Errorf("%d were admitted, and %d during the write", admitted, during.Load())
				}
			})
		})
	}
}

func TestWhatIsSpentWhileAnAllowanceGrowsStaysCovered(t *testing.T) {
	// A write too large for what is left makes it grow. Afterwards it has less left than before, or more.
	for _, c := range []struct {
		spent int
		large int64
	}{{0, 9}, {7, 2}} {
		withAllowance(t, func(q *busyQuota) {
			q.create(q.replica, c.spent)
			q.onUpdate(func(update func() error) error {
				q.store.hook.Store(nil)
				defer q.spend()
				return update()
			})
			large := newPod("left", "large", c.large)
			mustAdmit(q.T, q.replica, large)
			q.do(func() { q.world.store(large) })
			q.spend()
		})
	}
}

func TestAnAllowanceDoesNotGrowForAWriteThatItCannotServe(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		next := newPod("left", "web", 1)
		stale := next.effects(pod{})
		stale.GetCharges()[0].Ledger.Generation++
		if err := q.replica.commit(q.Context(), next.admission(), stale); !errors.Is(err, effects.ErrStale) {
			q.Errorf("another generation: %v", err)
		}
		strict := next.effects(pod{})
		strict.GetCharges()[0].Limit = strict.GetCharges()[0].GetAmount()
		wantRefusal(q.T, q.replica.commit(q.Context(), next.admission(), strict), true, "exceeded quota: a")
	})
}

func TestARefusedWriteGivesBackWhatAnAllowanceGrewBy(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		q.create(q.replica, allowanceGrowth)
		mustAdmit(q.T, q.replica, newPod("right", "all", limits["b"]))
		wantRefusal(q.T, q.replica.admit(q.Context(), pod{}, newPod("both", "web", 1)), true, "exceeded quota: b")
		time.Sleep(allowanceLife)
		q.wantReserved(1 + allowanceGrowth)
	})
}

func TestAnIdleReplicaGivesItsAllowanceBackWhenItIsAsked(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		began := time.Now()
		go func() {
			for range 5 {
				time.Sleep(allowanceTurn / 20)
				var text []byte
				q.do(func() { text, _ = json.Marshal(latest(q.quotas["a"])) })
				q.replica.reserver.QuotaChanged("a", string(text))
			}
		}()
		mustAdmit(q.T, q.newReplica(quota.AllowanceTerms{}), newPod("left", "large", 13))
		if waited := time.Since(began); waited > allowanceTurn/2 {
			q.Errorf("the write waited for %s on the fake clock", waited)
		}
	})
}
