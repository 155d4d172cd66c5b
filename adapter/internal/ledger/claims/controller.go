package claims

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	workerCount = 2
	// reconcileDelay gives a write time to be stored before its claim is reconciled.
	reconcileDelay = 500 * time.Millisecond
	// resyncInterval catches what no event tells of, such as a rule that now reads another path.
	resyncInterval    = 10 * time.Minute
	discoveryInterval = 10 * time.Second
)

// Controller confirms claims whose writes have ended, and deletes those that nobody holds.
type Controller struct {
	env     effects.Env
	claimer *Claimer
	failed  effects.ReportFailure
	// claims are indexed by the objects that may hold them.
	claims storage.Lister[ValueClaim]
	queue  workqueue.TypedRateLimitingInterface[string]

	mu sync.Mutex
	// firstSeen has, by claim, when this process first saw its nonce.
	firstSeen map[string]observedNonce
}

type observedNonce struct {
	nonce string
	at    time.Time
}

// NewController returns a controller for one term of leadership.
func NewController(claimer *Claimer, failed effects.ReportFailure) *Controller {
	return &Controller{env: claimer.env, claimer: claimer, failed: failed, claims: storage.NewLister(objectsOf), firstSeen: map[string]observedNonce{}}
}

func (c *Controller) claimChanged(e informers.Event[ValueClaim]) {
	if e.Old == nil || e.Old.Spec.Nonce != e.Object.Spec.Nonce || len(e.Object.Spec.Pending) > 0 || e.Old.Spec.Holder != e.Object.Spec.Holder {
		c.queue.AddAfter(e.Object.Name, reconcileDelay)
	}
}

func objectsOf(claim *ValueClaim) (keys []string) {
	for _, name := range claim.objectNames() {
		keys = append(keys, objectKey(claim.Spec.Holder.resource().GroupResource(), claim.Spec.Holder.Namespace, name))
	}
	return keys
}

func objectKey(of schema.GroupResource, namespace, name string) string {
	return string(quotaapi.Write{Resource: of, Namespace: namespace, Name: name}.Key())
}

// awaitClaimKind spares the API server an informer that would look for a missing CRD every second or two.
// It is false if ctx ended first.
func (c *Controller) awaitClaimKind(ctx context.Context) bool {
	warn := sync.OnceFunc(func() { c.env.Logger.Warn("no value can be claimed", zap.Error(errNoClaimKind)) })
	for {
		if _, served, err := c.env.Objects.ByResource(ctx, claimResource.GroupResource()); served || err != nil {
			return true
		}
		if warn(); !trigger.Sleep(ctx, discoveryInterval) {
			return false
		}
	}
}

// Run reconciles claims until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if !c.awaitClaimKind(ctx) {
		return
	}
	c.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](reconcileDelay, time.Minute))
	go c.claims.Run(ctx, c.env.Informers, claimResource.GroupVersionKind(), c.env.Logger, c.claimChanged)
	c.claimer.controller.Store(c)
	defer c.claimer.controller.CompareAndSwap(c, nil)
	var workers sync.WaitGroup
	for range workerCount {
		workers.Go(func() {
			for name, stopped := c.queue.Get(); !stopped; name, stopped = c.queue.Get() {
				c.process(ctx, name)
				c.queue.Done(name)
			}
		})
	}
	<-ctx.Done()
	c.queue.ShutDown()
	workers.Wait()
}

func (c *Controller) process(ctx context.Context, name string) {
	claim := c.claims.Get(name)
	if claim == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.firstSeen, name)
		c.queue.Forget(name)
		return
	}
	requeueAfter, err := c.Reconcile(ctx, claim)
	if err != nil {
		if !apierrors.IsConflict(err) {
			c.failed("the review of a claim", zap.String("claim", name), err)
		}
		c.queue.AddRateLimited(name)
		return
	}
	c.queue.Forget(name)
	c.queue.AddAfter(name, requeueAfter)
}

// Reconcile brings a claim up to date or deletes it, and says when to look at it again.
func (c *Controller) Reconcile(ctx context.Context, claim *ValueClaim) (requeueAfter time.Duration, _ error) {
	untilExpiry := c.untilExpiry(claim)
	hasRule, own := c.env.Plan().Rules.Has(claim.Spec.Rule), claim.owner() == c.env.Installation
	switch foreign := !own && claim.owner() != ""; {
	case !hasRule && !own, foreign && len(claim.Spec.Pending) == 0:
		return resyncInterval, nil
	// A rule that this replica lacks may be one that the others have already loaded. And if the owner
	// of a claim is gone, its pending writes must still expire, or they would hold up a rule of the same name.
	case (!hasRule || foreign) && untilExpiry > 0:
		return untilExpiry, nil
	}
	ctx, cancel := context.WithTimeout(ctx, storage.CallTimeout)
	defer cancel()
	pending, err := c.claimer.update(ctx, claim, untilExpiry <= 0)
	if pending {
		return untilExpiry, err
	}
	return resyncInterval, err
}

func (c *Controller) untilExpiry(claim *ValueClaim) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.firstSeen[claim.Name].nonce != claim.Spec.Nonce {
		c.firstSeen[claim.Name] = observedNonce{claim.Spec.Nonce, time.Now()}
	}
	return c.env.Expiry - time.Since(c.firstSeen[claim.Name].at)
}
