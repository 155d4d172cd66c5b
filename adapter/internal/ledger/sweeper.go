package ledger

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	sweepWorkers = 2
	// sweepDelay gives a write time to be stored before its claim is reviewed.
	sweepDelay = 500 * time.Millisecond
	// resweepInterval catches what no event tells of, such as a rule that now reads another path.
	resweepInterval   = 10 * time.Minute
	discoveryInterval = 10 * time.Second

	byObject = "object"
)

// watchHolders notes the deletions of objects that may hold claims. Every replica does, so that any
// of them can hand a deleted holder's value on at once, also while there is no leader.
func (l *Ledger) watchHolders(ctx context.Context) {
	holders := newWatches(l.api, func(of schema.GroupResource, e metadataEvent) {
		if e.kind == watch.Deleted {
			l.claimer.sightings.deleted(e.after.UID)
		} else if e.before != nil && e.before.UID != e.after.UID {
			l.claimer.sightings.deleted(e.before.UID)
		}
		if leading := l.sweeper.Load(); leading != nil {
			leading.objectChanged(of, e)
		}
	})
	located := map[schema.GroupVersionKind]schema.GroupVersionResource{}
	for plan, searched := (*plan)(nil), (time.Time{}); ; {
		if latest := l.plan.Load(); latest != plan || time.Since(searched) > discoveryInterval {
			plan, searched = latest, time.Now()
			wanted := sets.New[schema.GroupVersionResource]()
			for _, kind := range plan.searched {
				if _, known := located[kind]; !known {
					found, served, _ := l.api.locateKind(ctx, kind) // A failure is tried again, like a missing CRD.
					if !served {
						continue
					}
					located[kind] = found.GroupVersionResource
				}
				if of := located[kind]; of != namespaces.GroupVersionResource && plan.affects(of.GroupResource()) {
					wanted.Insert(of)
					holders.follow(ctx, of)
				}
			}
			holders.keepOnly(wanted)
		}
		if !sleep(ctx, minRest) {
			return
		}
	}
}

// sweeper confirms claims whose writes have ended, and deletes those that nobody holds.
type sweeper struct {
	ledger *Ledger
	failed reportFailure
	claims cache.SharedIndexInformer
	queue  workqueue.TypedRateLimitingInterface[string]

	mu sync.Mutex
	// firstSeen has, by claim, when this process first saw its nonce.
	firstSeen map[string]nonceSighting
}

type nonceSighting struct {
	nonce string
	at    time.Time
}

func newSweeper(l *Ledger, failed reportFailure) *sweeper {
	s := &sweeper{
		ledger: l, failed: failed,
		claims:    informerOf[valueClaim](l.api, claimResource, l.options.Logger, cache.Indexers{byObject: objectsOf}),
		queue:     workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](sweepDelay, time.Minute)),
		firstSeen: map[string]nonceSighting{},
	}
	notify(s.claims, func(e event[valueClaim]) {
		if e.before == nil || e.before.Spec.Nonce != e.after.Spec.Nonce || len(e.after.Spec.Pending) > 0 || e.before.Spec.Holder != e.after.Spec.Holder {
			s.queue.AddAfter(e.after.Name, sweepDelay)
		}
	})
	return s
}

func objectsOf(item any) (keys []string, _ error) {
	if claim, isClaim := item.(*valueClaim); isClaim {
		for _, name := range claim.objectNames() {
			keys = append(keys, objectKey(claim.Spec.Holder.resource().GroupResource(), claim.Spec.Holder.Namespace, name))
		}
	}
	return keys, nil
}

func objectKey(of schema.GroupResource, namespace, name string) string {
	return string(quotaapi.Write{Resource: of, Namespace: namespace, Name: name}.Key())
}

func (s *sweeper) objectChanged(of schema.GroupResource, e metadataEvent) {
	names, _ := s.claims.GetIndexer().IndexKeys(byObject, objectKey(of, e.after.Namespace, e.after.Name)) // The index exists.
	for _, name := range names {
		s.queue.AddAfter(name, sweepDelay)
	}
}

// awaitClaimKind keeps an informer from logging a missing CRD for ever. It is false if ctx ended first.
func (s *sweeper) awaitClaimKind(ctx context.Context) bool {
	warn := sync.OnceFunc(func() { s.ledger.options.Logger.Warn("no value can be claimed", zap.Error(errNoClaimKind)) })
	for {
		if _, served, err := s.ledger.api.locate(ctx, claimResource.GroupResource()); served || err != nil {
			return true
		}
		if warn(); !sleep(ctx, discoveryInterval) {
			return false
		}
	}
}

func (s *sweeper) run(ctx context.Context) {
	if !s.awaitClaimKind(ctx) {
		return
	}
	go s.claims.RunWithContext(ctx)
	s.ledger.sweeper.Store(s)
	defer s.ledger.sweeper.CompareAndSwap(s, nil)
	var workers sync.WaitGroup
	for range sweepWorkers {
		workers.Go(func() {
			for name, stopped := s.queue.Get(); !stopped; name, stopped = s.queue.Get() {
				s.sweep(ctx, name)
				s.queue.Done(name)
			}
		})
	}
	<-ctx.Done()
	s.queue.ShutDown()
	workers.Wait()
}

func (s *sweeper) sweep(ctx context.Context, name string) {
	claim := cached[valueClaim](s.claims, name)
	untilExpiry := s.untilExpiry(name, claim)
	if claim == nil {
		s.queue.Forget(name)
		return
	}
	// A rule that this replica lacks may be one that the others have already loaded.
	if !s.ledger.plan.Load().rules.Has(claim.Spec.Rule) && untilExpiry > 0 {
		s.queue.AddAfter(name, untilExpiry)
		return
	}
	within, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pending, err := s.ledger.claimer.settle(within, claim, untilExpiry <= 0)
	if err != nil {
		if !apierrors.IsConflict(err) {
			s.failed("the review of a claim", zap.String("claim", name), err)
		}
		s.queue.AddRateLimited(name)
		return
	}
	s.queue.Forget(name)
	if pending {
		s.queue.AddAfter(name, untilExpiry)
	} else {
		s.queue.AddAfter(name, resweepInterval)
	}
}

func (s *sweeper) untilExpiry(name string, claim *valueClaim) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if claim == nil {
		delete(s.firstSeen, name)
		return 0
	}
	if s.firstSeen[name].nonce != claim.Spec.Nonce {
		s.firstSeen[name] = nonceSighting{claim.Spec.Nonce, time.Now()}
	}
	return s.ledger.options.Expiry - time.Since(s.firstSeen[name].at)
}
