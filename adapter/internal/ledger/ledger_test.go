package ledger

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/factcache"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func newPod(namespace, name string, cpu int64) pod {
	return pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}, CPU: cpu}
}

// withReplica runs the test on a fake clock, with both quotas counted and no faults.
func withReplica(t *testing.T, test func(*testing.T, *world, *replica)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		r := newReplica(w, newDice(1, 1), new(atomic.Bool), DefaultExpiry, usualTerms)
		r.recount(t.Context())
		test(t, w, r)
		time.Sleep(time.Minute)
	})
}

func wantRefusal(t *testing.T, err error, retry bool, text string) {
	t.Helper()
	if refusal, refused := errors.AsType[*effects.Refusal](err); !refused || refusal.Retry != retry || !strings.Contains(refusal.Message, text) {
		t.Errorf("got %#v, want a refusal with Retry %v and %q", err, retry, text)
	}
}

func mustAdmit(t *testing.T, r *replica, next pod) {
	t.Helper()
	if err := r.admit(t.Context(), pod{}, next); err != nil {
		t.Fatal(err)
	}
}

// slowStore delays each update, and fails it if failure is set.
type slowStore struct {
	storage.Store[*quotaapi.Quota]
	failure error
}

func (s slowStore) Update(ctx context.Context, quota *quotaapi.Quota) (*quotaapi.Quota, error) {
	if time.Sleep(10 * time.Millisecond); s.failure != nil {
		return nil, s.failure
	}
	return s.Store.Update(ctx, quota)
}

func TestSimultaneousReservationsShareAWrite(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		r.store.Store = slowStore{Store: r.store.Store}
		var writes sync.WaitGroup
		for i := range 30 {
			writes.Go(func() { _ = r.admit(t.Context(), pod{}, newPod("left", fmt.Sprint(i), 1)) })
		}
		writes.Wait()
		_, _, reserved := w.balance("a")
		if stored := r.reservationWrites(); reserved != limits["a"] || stored > 2 {
			t.Errorf("%d reserved in %v writes", reserved, stored)
		}
	})
}

func TestEndlessConflictsEndInARetryableRefusal(t *testing.T) {
	withReplica(t, func(t *testing.T, _ *world, r *replica) {
		r.store.Store = slowStore{r.store.Store, apierrors.NewConflict(schema.GroupResource{}, "a", errLost)}
		wantRefusal(t, r.admit(t.Context(), pod{}, newPod("left", "web", 1)), true, "could not reserve quota a: no write to it succeeded in time")
	})
}

func TestARefusedWriteGivesBackWhatItTook(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		holder := newPod("right", "holder", 11)
		holder.Host = "x"
		mustAdmit(t, r, holder)
		wantRefusal(t, r.admit(t.Context(), pod{}, newPod("both", "big", 2)), true, "exceeded quota: b, requested: cpu=2, used: cpu=11, limited: cpu=12")
		rival := newPod("both", "rival", 1)
		rival.Host = "x"
		wantRefusal(t, r.admit(t.Context(), pod{}, rival), false, "Pod right/holder")
		if _, _, reserved := w.balance("a"); reserved != 0 {
			t.Errorf("%d is still reserved", reserved)
		}
	})
}

func TestRoomThatIsOnlyReservedIsWorthARetry(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		all, sibling := newPod("left", "all", limits["a"]), newPod("left", "sibling", 1)
		mustAdmit(t, r, all)
		wantRefusal(t, r.admit(t.Context(), pod{}, sibling), true, "reserved for recent writes")
		time.AfterFunc(time.Second, func() {
			w.do(func() { w.store(all) })
			r.recount(t.Context())
		})
		wantRefusal(t, r.admit(t.Context(), pod{}, sibling), false, "exceeded quota: a")
	})
}

func TestTheStricterOfTwoChargesHolds(t *testing.T) {
	withReplica(t, func(t *testing.T, _ *world, r *replica) {
		next := newPod("left", "web", 3)
		for strict := range 2 {
			decision := next.effects(pod{})
			decision.Charges = append(decision.Charges, next.effects(pod{}).GetCharges()...)
			decision.Charges[strict].Limit["cpu"] = "2"
			wantRefusal(t, r.commit(t.Context(), next.admission(), decision), false, "limited: cpu=2")
		}
	})
}

func TestANameThatIsCreatedAgainIsFreeAtTheNextRecount(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		reservedAfter := func(deleted types.UID) int64 {
			r.tombstones.Add(deleted)
			r.recount(t.Context())
			_, _, reserved := w.balance("a")
			return reserved
		}
		for _, uid := range []types.UID{"first", "second", "third"} {
			next := newPod("left", "web", 2)
			next.UID = uid
			mustAdmit(t, r, next)
		}
		if got := [...]int64{reservedAfter("first"), reservedAfter("third"), reservedAfter("second")}; got != [...]int64{2, 2, 0} {
			t.Errorf("reserved after each deletion: %v", got)
		}
	})
}

func TestARetryIsNotChargedTwice(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		for range 3 {
			mustAdmit(t, r, newPod("left", "web", limits["a"]))
		}
		if _, _, reserved := w.balance("a"); reserved != limits["a"] {
			t.Errorf("%d is reserved", reserved)
		}
	})
}

func TestARenewalRestartsTheWaitForExpiry(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		reservedAfter := func(wait time.Duration) int64 {
			time.Sleep(wait)
			r.recount(t.Context())
			_, _, reserved := w.balance("a")
			return reserved
		}
		mustAdmit(t, r, newPod("left", "web", 2))
		reservedAfter(0)
		time.Sleep(DefaultExpiry)
		mustAdmit(t, r, newPod("left", "web", 2))
		if kept, dropped := reservedAfter(time.Second), reservedAfter(DefaultExpiry+time.Second); kept != 2 || dropped != 0 {
			t.Errorf("reserved: %d after the renewal, and %d after its expiry", kept, dropped)
		}
	})
}

func TestAQuotaThatHasMovedOn(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		quota := latest(w.quotas["a"])
		quota.Status.Namespaces = nil
		wantRefusal(t, r.admit(t.Context(), pod{}, newPod("left", "web", 1)), true, "status unknown for quota: a, resources: cpu")
		quota.Generation++
		if err := r.admit(t.Context(), pod{}, newPod("left", "web", 1)); !errors.Is(err, effects.ErrStale) {
			t.Errorf("for a new generation: %v", err)
		}
	})
}

func TestEffectsThatAreNotEnforcedNeverRefuse(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		holder := newPod("left", "holder", limits["a"])
		holder.Host = "x"
		mustAdmit(t, r, holder)
		rival := newPod("left", "rival", 1)
		rival.Host = "x"
		decision := rival.effects(pod{})
		decision.Charges[0].Limit, decision.Claims[0].Advisory = nil, true
		admission := &gavelv1.Admission{Target: &gavelv1.Target{Version: "v1", Resource: "pods"}, Object: gavelv1.JSONObject(rival.object().JSON)}
		err := r.Commit(t.Context(), admission, decision)
		if _, _, reserved := w.balance("a"); err != nil || reserved != limits["a"]+1 {
			t.Errorf("got %v, with %d reserved", err, reserved)
		}
		r.link.dead.Store(true)
		if err := r.Commit(t.Context(), admission, decision); err != nil {
			t.Errorf("with the API server gone: %v", err)
		}
	})
}

func TestTheReservationsAreCapped(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		for i := range maxReservations {
			latest(w.quotas["a"]).Status.Reservations[quotaapi.Key(fmt.Sprint("pods/left/", i))] = quotaapi.Reservation{}
		}
		wantRefusal(t, r.admit(t.Context(), pod{}, newPod("left", "web", 1)), true, "1000 reservations")
	})
}

func TestNewRefusesDurationsThatAreTooShort(t *testing.T) {
	for _, options := range []Options{{Expiry: time.Millisecond}, {Expiry: -time.Minute}, {RecountInterval: time.Millisecond}} {
		if _, err := New(options); err == nil || !strings.Contains(err.Error(), "must be at least 1s") {
			t.Errorf("%+v: %v", options, err)
		}
	}
}

// countingTransport fails every request.
type countingTransport struct{ requests atomic.Int64 }

func (c *countingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return nil, errLost
}

func TestTheLedgerIsIdleWithoutSideEffects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var transport countingTransport
		config := &rest.Config{Transport: &transport}
		caches, err := factcache.New(config, factcache.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer caches.Stop()
		l, err := New(Options{Config: config, Informers: caches.Informers(), Namespace: "gavel"})
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go l.Run(ctx)
		requestsUnder := func(policies *gavelv1.DescribeResponse) int64 {
			l.SetDescription(policies)
			synctest.Wait()
			before := transport.requests.Load()
			time.Sleep(5 * time.Second)
			return transport.requests.Load() - before
		}
		plain := &gavelv1.DescribeResponse{Revision: "r0", Interests: []*gavelv1.Interest{{Rule: "images"}}}
		if requestsUnder(plain); transport.requests.Load() > 0 {
			t.Error("the API server was called")
		}
		if requestsUnder(description) == 0 {
			t.Error("a rule with side effects did not start the ledger")
		}
		if requestsUnder(plain) > 0 {
			t.Error("the ledger did not stop with the rule's removal")
		}
	})
}
