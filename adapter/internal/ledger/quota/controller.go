package quota

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	// After a recount the controller pauses this many times as long as it took, within these bounds.
	pauseFactor     = 4
	minRecountPause = 200 * time.Millisecond
	maxRecountPause = 5 * time.Second
	// lazyDelay defers a recount that most likely changes nothing, such as for a pod's new status.
	lazyDelay = 2 * time.Second

	// incrementPause lets each write of CountCreations carry many objects.
	incrementPause = 400 * time.Millisecond

	// Past this many reservations, a recount cannot wait.
	urgentReservations = maxReservations / 2
)

// Controller decides when each quota is recounted, and when counting its new objects is enough.
type Controller struct {
	env       effects.Env
	interval  time.Duration
	metrics   *Metrics
	failed    effects.ReportFailure
	recounter *Recounter
	// quotas are indexed by the namespaces that they have counted.
	quotas  storage.Lister[quotaapi.Quota]
	watches informers.MetadataWatches

	mu  sync.Mutex
	due map[string]time.Time
	// creations has the quotas that wait for CountCreations, each with its new objects.
	creations map[string]Creations
	// selectors has each valid selector compiled, as each is tried on every change of a namespace.
	selectors map[string]func(*metav1.ObjectMeta) bool
	// urgent ends a pause, for a quota that refuses or slows writes until it is counted.
	urgent atomic.Bool
}

// NewController returns a controller that recounts every quota at least once in each interval.
func NewController(env effects.Env, store storage.Store[*quotaapi.Quota], metrics *Metrics, interval time.Duration, failed effects.ReportFailure) *Controller {
	c := &Controller{
		env: env, interval: interval, metrics: metrics, failed: failed,
		recounter: NewRecounter(env, store, storage.NewTombstones(env.Expiry)),
		quotas:    storage.NewLister(membersOf),
		due:       map[string]time.Time{},
		creations: map[string]Creations{},
		selectors: map[string]func(*metav1.ObjectMeta) bool{},
	}
	c.watches = informers.MetadataWatches{Factory: env.Informers, Handle: c.objectChanged}
	return c
}

func membersOf(quota *quotaapi.Quota) (members []string) {
	for _, share := range quota.Status.Namespaces {
		members = append(members, share.Namespace)
	}
	return members
}

// enqueueRecount has the quota recounted within the delay, or as soon after as the pace allows.
func (c *Controller) enqueueRecount(quota string, delay time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	when := time.Now().Add(delay)
	if earlier, scheduled := c.due[quota]; !scheduled || when.Before(earlier) {
		c.due[quota] = when
	}
}

// enqueueCreations has the new objects counted soon. A later one under the same key takes an earlier one's place.
func (c *Controller) enqueueCreations(quota string, created Creations) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.creations[quota] == nil {
		c.creations[quota] = Creations{}
	}
	for key, each := range created {
		if each.Seen.After(c.creations[quota][key].Seen) {
			c.creations[quota][key] = each
		}
	}
}

// Run counts until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	go c.quotas.Run(ctx, c.env.Informers, quotaapi.Kind, c.env.Logger, c.quotaChanged)
	go c.env.Informers.Subscribe(ctx, informers.Spec{
		Scope: factquery.Scope{Kind: factquery.NamespaceKind}, Fields: factquery.Projection{{"metadata", "annotations"}},
	}, c.namespaceChanged)
	defer c.metrics.report(c.quotas.List)()

	var (
		revision                   string
		nextRecount, nextIncrement time.Time
	)
	for trigger.Sleep(ctx, minRecountPause) {
		plan := c.env.Plan()
		if plan.Revision != revision {
			revision = plan.Revision
			for _, quota := range c.quotas.List() {
				c.enqueueRecount(quota.Name, 0)
			}
		}
		if c.urgent.Swap(false) {
			nextRecount = time.Time{}
		}
		if started := time.Now(); started.After(nextRecount) {
			if quotas := c.takeDue(); len(quotas) > 0 {
				c.recount(ctx, plan, quotas)
				c.metrics.recounts.Observe(time.Since(started).Seconds())
				nextRecount = time.Now().Add(min(pauseFactor*time.Since(started), maxRecountPause) - minRecountPause)
			}
		}
		if time.Now().After(nextIncrement) && c.countCreations(ctx, plan) {
			nextIncrement = time.Now().Add(incrementPause)
		}
	}
}

// countCreations reports whether any quota was waiting.
func (c *Controller) countCreations(ctx context.Context, plan *effects.Plan) bool {
	c.mu.Lock()
	creations := c.creations
	c.creations = map[string]Creations{}
	c.mu.Unlock()
	for name, created := range creations {
		quota := c.quotas.Get(name)
		if quota == nil {
			continue
		}
		needed := c.recounter.CountCreations(ctx, plan, quota, created)
		if needed == CountAgain || len(created) > 0 {
			c.enqueueCreations(name, created)
		}
		switch needed {
		case RecountNow:
			c.enqueueRecount(name, 0)
		case RecountLater:
			c.enqueueRecount(name, lazyDelay)
		default:
		}
	}
	return len(creations) > 0
}

func (c *Controller) takeDue() (quotas []*quotaapi.Quota) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for name, when := range c.due {
		if when.After(now) {
			continue
		}
		delete(c.due, name)
		// The list will have every object created so far, unless it is gone.
		delete(c.creations, name)
		if quota := c.quotas.Get(name); quota != nil {
			quotas = append(quotas, quota)
		} else {
			c.recounter.forget(name)
		}
	}
	return quotas
}

func (c *Controller) recount(ctx context.Context, plan *effects.Plan, quotas []*quotaapi.Quota) {
	failures := c.recounter.Recount(ctx, plan, quotas)
	for _, quota := range quotas {
		delay := c.interval
		switch err := failures[quota.Name]; {
		case errors.Is(err, errOvertaken), errors.Is(err, errPolicyChanged):
			delay = 0
		case err != nil && !apierrors.IsNotFound(err):
			c.failed("a recount", zap.String("quota", quota.Name), err)
			delay = min(delay, 5*lazyDelay)
		// Changes during a spec's first count went unnoticed, as nothing was watched for it yet.
		case quota.Status.ObservedGeneration != quota.Generation:
			delay = min(delay, lazyDelay)
		case len(quota.Status.Reservations) > 0:
			c.enqueueCreations(quota.Name, nil)
		}
		c.enqueueRecount(quota.Name, delay)
	}

	var counted []kinds.Resource
	for _, each := range c.recounter.counts {
		counted = append(counted, each.resources...)
	}
	c.watches.Set(ctx, counted)
}
