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
	"k8s.io/apimachinery/pkg/util/sets"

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
	// lazyDelay defers a read that most likely changes nothing, such as for a pod's new status.
	lazyDelay = 2 * time.Second

	// incrementPause lets each write of CountChanges carry many objects.
	incrementPause = 400 * time.Millisecond

	// Past this many reservations, a recount cannot wait.
	urgentReservations = maxReservations / 2
)

// Controller decides when each quota is recounted, and when counting what changed is enough.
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
	// changes has the quotas that wait for CountChanges.
	changes map[string]*Changes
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
		quotas:    storage.NewLister(func(quota *quotaapi.Quota) []string { return quota.Status.NamespaceNames() }),
		due:       map[string]time.Time{},
		changes:   map[string]*Changes{},
		selectors: map[string]func(*metav1.ObjectMeta) bool{},
	}
	c.watches = informers.MetadataWatches{Factory: env.Informers, Handle: c.objectChanged}
	return c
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

// enqueueChanges has the quota's count brought up to date soon. note, if not nil, adds to what has changed.
func (c *Controller) enqueueChanges(quota string, note func(*Changes)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changes[quota] == nil {
		c.changes[quota] = NewChanges()
	}
	if note != nil {
		note(c.changes[quota])
	}
}

// Run counts until ctx ends. It calls counted when every quota has been recounted under a revision.
func (c *Controller) Run(ctx context.Context, counted func(revision string)) {
	go c.quotas.Run(ctx, c.env.Informers, quotaapi.Kind, c.env.Logger, c.quotaChanged)
	go c.env.Informers.Subscribe(ctx, informers.Spec{
		Scope: factquery.Scope{Kind: factquery.NamespaceKind}, Fields: factquery.Projection{{"metadata", "annotations"}},
	}, c.namespaceChanged)
	defer c.metrics.report(c.quotas.List)()

	var (
		first                      progress
		nextRecount, nextIncrement time.Time
	)
	for trigger.Sleep(ctx, minRecountPause) {
		plan := c.env.Plan()
		if plan.Revision != first.revision {
			first = progress{revision: plan.Revision, recounted: sets.New[string]()}
			for _, quota := range c.quotas.List() {
				c.enqueueRecount(quota.Name, 0)
			}
		}
		if c.urgent.Swap(false) {
			nextRecount = time.Time{}
		}
		if started := time.Now(); started.After(nextRecount) {
			if quotas := c.takeDue(); len(quotas) > 0 {
				if recounted := c.recount(ctx, plan, quotas); first.recounted != nil {
					first.recounted.Insert(recounted...)
				}
				c.metrics.recounts.Observe(time.Since(started).Seconds())
				nextRecount = time.Now().Add(min(pauseFactor*time.Since(started), maxRecountPause) - minRecountPause)
			}
		}
		if first.recounted != nil && first.isComplete(ctx, c.env.Objects) {
			first.recounted = nil
			counted(plan.Revision)
		}
		if time.Now().After(nextIncrement) && c.countChanges(ctx, plan) {
			nextIncrement = time.Now().Add(incrementPause)
		}
	}
}

// countChanges reports whether any quota was waiting.
func (c *Controller) countChanges(ctx context.Context, plan *effects.Plan) bool {
	c.mu.Lock()
	waiting := c.changes
	c.changes = map[string]*Changes{}
	c.mu.Unlock()
	for name, changes := range waiting {
		quota := c.quotas.Get(name)
		if quota == nil {
			continue
		}
		switch c.recounter.CountChanges(ctx, plan, quota, changes) {
		case CountAgain:
			c.enqueueChanges(name, func(later *Changes) {
				changes.addLater(later)
				*later = *changes
			})
		case RecountNow:
			c.enqueueRecount(name, 0)
			if len(changes.Namespaces) > 0 {
				c.urgent.Store(true)
			}
		case NoAction:
		}
	}
	return len(waiting) > 0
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
		// The lists will show every change so far.
		delete(c.changes, name)
		if quota := c.quotas.Get(name); quota != nil {
			quotas = append(quotas, quota)
		} else {
			c.recounter.forget(name)
		}
	}
	return quotas
}

// recount returns the quotas that it did not have to put off.
func (c *Controller) recount(ctx context.Context, plan *effects.Plan, quotas []*quotaapi.Quota) (done []string) {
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
			c.enqueueChanges(quota.Name, nil)
		}
		if c.enqueueRecount(quota.Name, delay); delay > 0 {
			done = append(done, quota.Name)
		}
	}

	var counted []kinds.Resource
	for _, each := range c.recounter.counts {
		counted = append(counted, each.resources...)
	}
	c.watches.Set(ctx, counted)
	return done
}
