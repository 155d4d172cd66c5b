package ledger

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	// After a recount the scheduler rests this many times as long as it took, within these bounds.
	restFactor = 4
	minRest    = 200 * time.Millisecond
	maxRest    = 5 * time.Second
	// lazyDelay defers a recount that most likely changes nothing, such as for a pod's new status.
	lazyDelay = 2 * time.Second

	// settleRest lets each write that settles a quota carry many objects.
	settleRest = 400 * time.Millisecond

	// Past this many reservations, a recount cannot wait.
	crowded = maxReservations / 2

	byMember = "member"
)

// scheduler decides when each quota is recounted, and when it is only settled.
type scheduler struct {
	ledger    *Ledger
	failed    reportFailure
	recounter *recounter
	quotas    cache.SharedIndexInformer
	watches   *watches

	mu  sync.Mutex
	due map[string]time.Time
	// unsettled has the quotas that are to be settled, each with its new objects.
	unsettled map[string]arrivals
	// selectors has each valid selector compiled, as each is tried on every change of a namespace.
	selectors map[string]func(*metav1.ObjectMeta) bool
	// urgent ends a rest, for a quota that refuses or slows writes until it is counted.
	urgent chan struct{}
}

func newScheduler(l *Ledger, failed reportFailure) *scheduler {
	s := &scheduler{
		ledger: l, failed: failed,
		recounter: newRecounter(quotasIn(l.api), l.api, l.meter, l.metrics, l.options.Expiry),
		quotas:    informerOf[quotaapi.Quota](l.api, quotaapi.Resource, l.options.Logger, cache.Indexers{byMember: membersOf}),
		due:       map[string]time.Time{},
		unsettled: map[string]arrivals{},
		selectors: map[string]func(*metav1.ObjectMeta) bool{},
		urgent:    make(chan struct{}, 1),
	}
	s.watches = newWatches(l.api, s.objectChanged)
	notify(s.quotas, s.quotaChanged)
	return s
}

func membersOf(item any) (members []string, _ error) {
	if quota, isQuota := item.(*quotaapi.Quota); isQuota {
		for _, share := range quota.Status.Namespaces {
			members = append(members, share.Namespace)
		}
	}
	return members, nil
}

func (s *scheduler) all() (quotas []*quotaapi.Quota) {
	for _, item := range s.quotas.GetStore().List() {
		if quota, isQuota := item.(*quotaapi.Quota); isQuota {
			quotas = append(quotas, quota)
		}
	}
	return quotas
}

// schedule has the quota recounted within the delay, or as soon after as the pace allows.
func (s *scheduler) schedule(quota string, delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	when := time.Now().Add(delay)
	if earlier, scheduled := s.due[quota]; !scheduled || when.Before(earlier) {
		s.due[quota] = when
	}
}

// stir has the quota settled soon. A later arrival under the same key takes an earlier one's place.
func (s *scheduler) stir(quota string, arrived arrivals) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsettled[quota] == nil {
		s.unsettled[quota] = arrivals{}
	}
	for key, each := range arrived {
		if each.seen.After(s.unsettled[quota][key].seen) {
			s.unsettled[quota][key] = each
		}
	}
}

func (s *scheduler) run(ctx context.Context) {
	go s.quotas.RunWithContext(ctx)
	s.watches.follow(ctx, namespaces.GroupVersionResource)
	defer s.ledger.metrics.report(s.all)()

	var (
		revision                string
		nextRecount, nextSettle time.Time
	)
	for sleep(ctx, minRest) {
		plan := s.ledger.plan.Load()
		if plan.revision != revision {
			revision = plan.revision
			for _, quota := range s.all() {
				s.schedule(quota.Name, 0)
			}
		}
		select {
		case <-s.urgent:
			nextRecount = time.Time{}
		default:
		}
		if started := time.Now(); started.After(nextRecount) {
			if quotas := s.takeDue(); len(quotas) > 0 {
				s.recount(ctx, plan, quotas)
				s.ledger.metrics.recounts.Observe(time.Since(started).Seconds())
				nextRecount = time.Now().Add(min(restFactor*time.Since(started), maxRest) - minRest)
			}
		}
		if time.Now().After(nextSettle) && s.settle(ctx, plan) {
			nextSettle = time.Now().Add(settleRest)
		}
	}
}

// settle reports whether any quota was waiting.
func (s *scheduler) settle(ctx context.Context, plan *plan) bool {
	s.mu.Lock()
	unsettled := s.unsettled
	s.unsettled = map[string]arrivals{}
	s.mu.Unlock()
	for name, arrived := range unsettled {
		quota := cached[quotaapi.Quota](s.quotas, name)
		if quota == nil {
			continue
		}
		needed := s.recounter.settle(ctx, plan, quota, arrived)
		if needed == settleAgain || len(arrived) > 0 {
			s.stir(name, arrived)
		}
		switch needed {
		case recountNow:
			s.schedule(name, 0)
		case recountLater:
			s.schedule(name, lazyDelay)
		default:
		}
	}
	return len(unsettled) > 0
}

func (s *scheduler) takeDue() (quotas []*quotaapi.Quota) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for name, when := range s.due {
		if when.After(now) {
			continue
		}
		delete(s.due, name)
		// The list will have every arrival so far, unless it is gone.
		delete(s.unsettled, name)
		if quota := cached[quotaapi.Quota](s.quotas, name); quota != nil {
			quotas = append(quotas, quota)
		} else {
			s.recounter.forget(name)
		}
	}
	return quotas
}

func (s *scheduler) recount(ctx context.Context, plan *plan, quotas []*quotaapi.Quota) {
	failures := s.recounter.recount(ctx, plan, quotas)
	for _, quota := range quotas {
		delay := s.ledger.options.RecountInterval
		switch err := failures[quota.Name]; {
		case errors.Is(err, errOvertaken), errors.Is(err, errPolicyMoved):
			delay = 0
		case err != nil && !apierrors.IsNotFound(err):
			s.failed("a recount", zap.String("quota", quota.Name), err)
			delay = min(delay, 5*lazyDelay)
		// Changes during a spec's first count went unnoticed, as nothing was watched for it yet.
		case quota.Status.ObservedGeneration != quota.Generation:
			delay = min(delay, lazyDelay)
		case len(quota.Status.Reservations) > 0:
			s.stir(quota.Name, nil)
		}
		s.schedule(quota.Name, delay)
	}

	wanted := sets.New(namespaces.GroupVersionResource)
	for _, each := range s.recounter.counts {
		for _, counted := range each.resources {
			wanted.Insert(counted.GroupVersionResource)
			s.watches.follow(ctx, counted.GroupVersionResource)
		}
	}
	s.watches.keepOnly(wanted)
}
