package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	firstPause = 100 * time.Millisecond
	// longestPause is how long a restarted API server or a new CRD can go unnoticed.
	longestPause = 1500 * time.Millisecond
	// longestRefusedPause is longer, since each refusal lands in the cluster's audit log.
	longestRefusedPause = 5 * time.Second
	// renewalGrace is how long a cache is trusted between one watch and the next.
	renewalGrace = time.Second
)

var errWatchEnded = errors.New("the API server ended the watch")

// cache mirrors one scope. Unlike client-go's informer, it never decodes an object, knows when it has
// lost its watch, and then serves nothing.
type cache struct {
	want
	api    *api
	logger *zap.Logger
	stop   context.CancelFunc
	status atomic.Pointer[status]
}

// status is replaced as a whole, and then closes its channel.
type status struct {
	state State
	since time.Time
	// store is set only while the state is Synced, and err only while it is not.
	store *factquery.Store
	err   error
	// answered says that the API server has answered for this cache, now or earlier.
	answered bool
	replaced chan struct{}
}

func newCache(wanted want, api *api, logger *zap.Logger) *cache {
	c := &cache{want: wanted, api: api, logger: logger.With(
		zap.String("kind", factquery.KindName(wanted.scope.kind)), zap.String("namespace", wanted.scope.namespace),
		zap.String("name", wanted.scope.name), zap.String("labelSelector", wanted.scope.labelSelector),
	)}
	c.status.Store(&status{state: Syncing, since: time.Now(), replaced: make(chan struct{})})
	return c
}

func (c *cache) run(ctx context.Context) {
	// Requests that are waiting wake, and turn to whatever took this cache's place.
	defer c.set(status{state: Syncing})
	pause := firstPause
	for {
		before := c.status.Load().state
		began := time.Now()
		err := c.mirror(ctx)
		if ctx.Err() != nil {
			return
		}
		state := c.fail(err)
		if state != before || time.Since(began) > time.Minute {
			pause = firstPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(pause, 0.25)):
		}
		if pause = min(2*pause, longestRefusedPause); state == Syncing || state == NotServed {
			pause = min(pause, longestPause)
		}
	}
}

// mirror lists and then watches, until something fails. It never resumes after a failure: a watch
// that is catching up cannot be told from one that is current.
func (c *cache) mirror(ctx context.Context) error {
	at, err := c.api.resource(ctx, c.scope.kind)
	if err != nil {
		return err
	}
	if c.status.Load().state == NotServed {
		c.set(status{state: Syncing})
	}
	store := factquery.NewStore(at.kind, at.namespaced)
	for _, path := range c.indexes {
		_ = store.Index(path) // A bad path fails the queries that use it.
	}
	objects := &feed{api: c.api, resource: at, scope: c.scope, keep: c.keep}
	if err := objects.list(ctx, func(item *factquery.Item) bool { store.Put(item); return true }); err != nil {
		return err
	}
	for {
		began := time.Now()
		if err := c.watch(ctx, objects, store); err != nil {
			return err
		}
		if time.Since(began) < time.Second {
			return failure("watching", at.kind, errWatchEnded)
		}
	}
}

func (c *cache) watch(ctx context.Context, objects *feed, store *factquery.Store) error {
	distrusted := make(chan struct{})
	grace := time.AfterFunc(renewalGrace, func() {
		defer close(distrusted)
		if c.status.Load().state == Synced {
			c.fail(failure("watching", c.scope.kind, errWatchEnded))
		}
	})
	endGrace := func() {
		if grace != nil && !grace.Stop() {
			<-distrusted
		}
		grace = nil
	}
	defer endGrace()
	return objects.watch(ctx, store, func() {
		endGrace()
		if c.set(status{state: Synced, store: store, answered: true}).state != Synced {
			count, _ := store.Size()
			c.logger.Info("cache synchronized", zap.Int("objects", count))
		}
	})
}

func (c *cache) fail(err error) State {
	next := status{state: Failed, err: err}
	_, next.answered = errors.AsType[*apierrors.StatusError](err)
	log := c.logger.Warn
	switch factquery.ReasonOf(err) {
	case gavelv1.Unavailable_REASON_KIND_NOT_SERVED:
		next.state, next.answered, log = NotServed, true, c.logger.Info
	case gavelv1.Unavailable_REASON_FORBIDDEN:
		next.state = Forbidden
	case gavelv1.Unavailable_REASON_NOT_SYNCED:
		next.state = Syncing
	default:
	}
	if before := c.set(next); before.state != next.state || before.err == nil {
		log("cache unavailable", zap.String("state", string(next.state)), zap.Error(err))
	}
	return next.state
}

// set returns the status that it replaced. Calls never overlap.
func (c *cache) set(next status) *status {
	before := c.status.Load()
	next.since, next.answered, next.replaced = before.since, next.answered || before.answered, make(chan struct{})
	if next.state != before.state {
		next.since = time.Now()
	}
	c.status.Store(&next)
	close(before.replaced)
	return before
}
