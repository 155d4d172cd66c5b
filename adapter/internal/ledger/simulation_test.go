package ledger

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/claims"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
)

// An API server abandons a write this long after it began.
const requestLimit = 34 * time.Second

// simulation runs writers, recounts, claim controllers and crashes on a fake clock. Its seed fixes each actor's
// choices; the ledger's own jitter and the order of goroutines that wake together still vary.
type simulation struct {
	*world
	seed     uint64
	expiry   time.Duration
	terms    quota.AllowanceTerms
	faulty   atomic.Bool
	replicas [3]atomic.Pointer[replica]
	actors   sync.WaitGroup

	stored, refused, fromAllowances atomic.Int64
}

func simulate(t *testing.T, seed uint64, expiry time.Duration) (s *simulation) {
	synctest.Test(t, func(t *testing.T) {
		s = &simulation{world: newWorld(), seed: seed, expiry: expiry}
		if seed%2 == 1 {
			// The usual terms would give such small, slow quotas no allowance.
			s.terms = quota.AllowanceTerms{Demand: 1, Smallest: 1, Room: 1}
		}
		s.faulty.Store(true)
		running, stop := context.WithCancel(t.Context())
		for i := range s.replicas {
			s.restart(running, i, newDice(seed, uint64(i)))
		}
		var writers sync.WaitGroup
		for writer := range 5 {
			writers.Go(func() {
				dice := newDice(seed, uint64(100+writer))
				for request := range 40 {
					time.Sleep(dice.upTo(12 * time.Second))
					s.write(running, dice, types.UID(fmt.Sprintf("%d-%d", writer, request)))
				}
			})
		}
		writers.Go(func() {
			dice := newDice(seed, 200)
			for crash := range 4 {
				time.Sleep(dice.upTo(90 * time.Second))
				s.restart(running, dice.below(len(s.replicas)), newDice(seed, uint64(300+crash)))
			}
		})
		writers.Wait()

		// Long enough for a stalled recount to end, and then for everything to expire.
		s.faulty.Store(false)
		time.Sleep(100*time.Second + expiry + 20*time.Second)
		stop()
		s.actors.Wait()
		time.Sleep(2 * idleTimeout)
	})
	return s
}

// restart crashes a replica, and starts one that remembers nothing. All three run the controllers, as if each led.
func (s *simulation) restart(ctx context.Context, i int, dice *dice) {
	r := newReplica(s.world, dice, &s.faulty, s.expiry, s.terms)
	if crashed := s.replicas[i].Swap(r); crashed != nil {
		crashed.link.dead.Store(true)
		s.fromAllowances.Add(int64(crashed.allowanceCharges()))
	}
	repeat := func(work func()) {
		s.actors.Go(func() {
			for !r.link.dead.Load() && trigger.Sleep(ctx, dice.upTo(8*time.Second)) {
				work()
			}
		})
	}
	repeat(func() {
		r.recount(ctx)
		// With every other pair of seeds, a replica goes long enough without a recount for reservations to expire.
		for s.faulty.Load() && dice.percent([]int{60, 98}[s.seed/2%2]) && trigger.Sleep(ctx, dice.upTo(2*time.Second)) {
			r.countChanges(ctx)
		}
	})
	controller := claims.NewController(r.claimer, nil)
	repeat(func() {
		for _, claim := range r.claims.cached() {
			_, _ = controller.Reconcile(ctx, claim) // A failure is the next round's to mend.
		}
	})
}

// write takes one create, update or delete through admission to storage, as an API server would.
func (s *simulation) write(ctx context.Context, dice *dice, uid types.UID) {
	name := types.NamespacedName{Namespace: []string{"left", "both", "right"}[dice.below(3)], Name: strconv.Itoa(dice.below(3))}
	next := pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, UID: uid},
		CPU:        int64(1 + dice.below(4)), Host: []string{"", "", "", "", "", "x", "y", "shared"}[dice.below(8)],
	}
	var old pod
	s.do(func() { old = s.pods[name] })
	switch choice := dice.below(10); {
	case choice < 3:
		s.delete(name, dice)
		return
	case choice < 5:
		old = pod{} // A create, whether or not the name exists.
	case old.UID != "":
		next.UID = old.UID
	}
	for try := 0; try == 0 || dice.percent(25); try++ {
		if s.admitAndStore(ctx, dice, name, old, next) {
			return
		}
	}
}

func (s *simulation) delete(name types.NamespacedName, dice *dice) {
	s.do(func() {
		for i := range s.replicas {
			if dice.percent(80) {
				deleted := &informers.Object{}
				deleted.UID = s.pods[name].UID
				s.replicas[i].Load().claimer.HolderChanged(pods.GroupResource(), informers.Event[informers.Object]{Type: watch.Deleted, Object: deleted})
				s.replicas[i].Load().tombstones.Add(s.pods[name].UID)
			}
		}
		delete(s.pods, name)
	})
}

func (s *simulation) admitAndStore(ctx context.Context, dice *dice, name types.NamespacedName, old, next pod) (stored bool) {
	began, r := time.Now(), s.replicas[dice.below(len(s.replicas))].Load()
	if err := r.admit(ctx, old, next); err != nil || r.link.dead.Load() {
		s.refused.Add(1)
		return false
	}
	// Other webhooks take their time, and may deny.
	time.Sleep(dice.upTo([]time.Duration{time.Second, time.Second, 5 * time.Second, requestLimit}[dice.below(4)]))
	if time.Since(began) > requestLimit || dice.percent(10) {
		return false
	}
	s.do(func() {
		if stored = s.pods[name].ResourceVersion == old.ResourceVersion; stored {
			s.store(next)
			s.stored.Add(1)
		}
	})
	return stored
}

// leaks lists what the ledger still holds for no stored object, or has lost track of.
func (s *simulation) leaks() (leaks []string) {
	for name := range limits {
		if stored, used, _ := s.balance(name); used != stored || len(latest(s.quotas[name]).Status.Reservations) > 0 {
			leaks = append(leaks, fmt.Sprintf("quota %s with %d stored: %+v", name, stored, latest(s.quotas[name]).Status))
		}
	}
	held := map[string]bool{}
	for _, p := range s.pods {
		held[p.Host] = true
	}
	for _, versions := range s.claims {
		if claim := latest(versions); claim != nil && (!held[claim.Spec.Value] || len(claim.Spec.Pending) > 0) {
			leaks = append(leaks, fmt.Sprintf("claim %+v", claim.Spec))
		}
	}
	return leaks
}

// Set GAVEL_SIMULATION_SEEDS for a longer search.
func TestStoredUsageNeverExceedsTheLedger(t *testing.T) {
	seeds, err := strconv.ParseUint(os.Getenv("GAVEL_SIMULATION_SEEDS"), 10, 32)
	if err != nil {
		seeds = 20
	}
	var stored, refused, fromAllowances int64
	for seed := range seeds {
		s := simulate(t, seed, DefaultExpiry)
		if len(s.violations) > 0 {
			t.Errorf("seed %d: %s", seed, s.violations[0])
		}
		for _, leak := range s.leaks() {
			t.Errorf("seed %d: left at the end: %s", seed, leak)
		}
		stored, refused = stored+s.stored.Load(), refused+s.refused.Load()
		fromAllowances += s.fromAllowances.Load()
	}
	t.Logf("%d writes were stored and %d refused; replicas that crashed had taken %d charges from allowances", stored, refused, fromAllowances)
	if least := 10 * int64(seeds); stored < least || refused < least || fromAllowances == 0 {
		t.Error("too few writes were stored, refused or covered by allowances to show anything")
	}
}

func TestTheSimulationCatchesAnUnsafeExpiry(t *testing.T) {
	for seed := range uint64(20) {
		if len(simulate(t, seed, time.Second).violations) > 0 {
			return
		}
	}
	t.Error("no violation was found")
}
