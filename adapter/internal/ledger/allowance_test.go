package ledger

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// hookedStore lets a test stand in for each update, which it may carry out.
type hookedStore struct {
	store[*quotaapi.Quota]
	hook atomic.Pointer[func(update func() error) error]
}

func (s *hookedStore) Update(ctx context.Context, quota *quotaapi.Quota) (stored *quotaapi.Quota, err error) {
	update := func() (err error) {
		stored, err = s.store.Update(ctx, quota)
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
		q.replica = q.newReplica(allowanceTerms{demand: 1, smallest: 1, room: 1})
		q.store = &hookedStore{store: q.replica.reserver.store}
		q.replica.reserver.store = q.store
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

func (q *busyQuota) newReplica(terms allowanceTerms) *replica {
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
		writes := q.replica.metrics.writes.WithLabelValues("reservation", "stored")
		if admitted := q.create(q.replica, 3); admitted != 3 || testutil.ToFloat64(writes) != 1 {
			q.Errorf("%d were admitted, with %v writes in all", admitted, testutil.ToFloat64(writes))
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
		if admitted += q.create(q.newReplica(allowanceTerms{}), 20); int64(admitted) != limits["a"] {
			q.Errorf("%d were admitted", admitted)
		}
	})
}

func TestOnlyALostAllowanceInTheWayIsWorthARetry(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		q.replica.link.dead.Store(true)
		other := q.newReplica(allowanceTerms{})
		wantRefusal(q.T, other.admit(q.Context(), pod{}, newPod("left", "fits", 13)), true, "exceeded quota: a")
		wantRefusal(q.T, other.admit(q.Context(), pod{}, newPod("left", "large", 14)), false, "exceeded quota: a")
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
					q.create(q.newReplica(allowanceTerms{}), filled)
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
		for name, change := range map[string]func(*write, *charge){
			"another generation": func(_ *write, c *charge) { c.ledger.Generation++ },
			"another UID":        func(_ *write, c *charge) { c.ledger.Uid = "other" },
			"a new namespace":    func(w *write, _ *charge) { w.namespace = "right" },
			"a lower limit":      func(_ *write, c *charge) { c.Limit = c.Amount },
			"a dry run":          func(w *write, _ *charge) { w.dryRun = true },
		} {
			charges, _ := mergeCharges("pods/left/web", next.effects(pod{}).GetCharges())
			w := write{resource: pods, namespace: next.Namespace, name: next.Name}
			change(&w, &charges[0])
			if q.replica.reserver.put(q.Context(), w, charges[0], false); testutil.ToFloat64(q.replica.metrics.allowed) > 0 {
				q.Fatalf("it covered %s", name)
			}
		}
	})
}

func TestARefusedWriteGivesBackWhatItSpent(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		mustAdmit(q.T, q.replica, newPod("right", "all", limits["b"]))
		wantRefusal(q.T, q.replica.admit(q.Context(), pod{}, newPod("both", "web", 1)), false, "exceeded quota: b")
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
		mustAdmit(q.T, q.newReplica(allowanceTerms{}), newPod("left", "the-rest", 8))
	})
}

// keepBusy has the replica admit one name again and again, which takes no more room, until stop is called.
func (q *busyQuota) keepBusy() (stop func()) {
	ctx, stop := context.WithCancel(q.Context())
	go func() {
		for sleep(ctx, demandWindow/2) {
			_ = q.replica.admit(ctx, pod{}, newPod("left", "1", 1))
		}
	}()
	return stop
}

func TestABusyReplicaGivesWayToALargeWrite(t *testing.T) {
	withAllowance(t, func(q *busyQuota) {
		stop := q.keepBusy()
		mustAdmit(q.T, q.newReplica(allowanceTerms{}), newPod("left", "large", 13))
		stop()
		q.replica.recount(q.Context())
		q.do(func() {
			if _, wanted := latest(q.quotas["a"]).Status.Reservations[wantedKey]; wanted {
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
		if _, err := q.replica.reserver.reserve(q.Context(), write{resource: pods, namespace: "left", dryRun: true}, next.effects(pod{}).GetCharges()); err != nil {
			q.Error(err)
		}
		wantRefusal(q.T, q.replica.admit(q.Context(), pod{}, newPod("left", "large", 14)), false, "exceeded quota: a")
		if writes := testutil.ToFloat64(q.replica.metrics.writes.WithLabelValues("reservation", "stored")); writes != 1 {
			q.Errorf("%v writes in all", writes)
		}
	})
}

func TestTheUsualAllowanceIsAQuarterOfTheRoomAtMost(t *testing.T) {
	cpu := func(amount int64) corev1.ResourceList {
		return corev1.ResourceList{"cpu": *quantity.NewQuantity(amount, quantity.DecimalSI)}
	}
	for _, c := range []struct{ writes, free, want int64 }{{7, 1e6, 0}, {8, 1e6, 64}, {8, 255, 48}, {8, 80, 20}, {8, 63, 0}} {
		a, now := newAllowance(&newReserver(nil, nil, usualTerms).terms), time.Now()
		a.recent = slices.Repeat([]request{{now, cpu(1)}}, int(c.writes))
		var quota quotaapi.Quota
		quota.Spec.Quota.Hard, quota.Status.Total.Used = cpu(c.free+5), cpu(5)
		if got := a.size(&quota, now); got.Cpu().Value() != c.want {
			t.Errorf("%+v: got %s", c, got.Cpu())
		}
	}
}

func TestAShortExpiryPermitsNoAllowance(t *testing.T) {
	if termsFor(safeExpiry) != (allowanceTerms{}) || termsFor(DefaultExpiry) != usualTerms {
		t.Error("an allowance must outlast its last write, and the default must permit one")
	}
}
