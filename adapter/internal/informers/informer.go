package informers

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	minBackoff = 100 * time.Millisecond
	// maxBackoff is how long a restarted API server or a new CRD can go unnoticed.
	maxBackoff = 1500 * time.Millisecond
	// maxRefusedBackoff is longer, since each refusal lands in the cluster's audit log.
	maxRefusedBackoff = 5 * time.Second
)

// State is how an informer stands. It keeps trying in every state.
type State string

const (
	// Syncing means that the informer is listing, or has lost its watch.
	Syncing State = "syncing"
	// Synced means that it has listed, and that its watch is open.
	Synced State = "synced"
	// NotServed means that the cluster has no such kind.
	NotServed State = "not_served"
	// Forbidden means that the adapter may not list or watch the kind.
	Forbidden State = "forbidden"
	// Failed means that the API server answered with some other error.
	Failed State = "failed"
)

// Status is an informer's state at one time. It is immutable.
type Status struct {
	State State
	Since time.Time
	// Store is set only while the state is Synced, and Err only while it is not.
	Store *factquery.Store
	Err   error
	// Answered says that the API server has answered for this informer, now or earlier.
	Answered bool
	// Outdated is closed once there is a newer status, or the informer has stopped.
	Outdated chan struct{}

	shared cache.SharedInformer
}

// Objects are those that the informer has now. There are none unless the state is Synced.
func (s *Status) Objects() (objects []*Object) {
	if s.shared != nil {
		for _, object := range s.shared.GetStore().List() {
			objects = append(objects, object.(*Object))
		}
	}
	return objects
}

// Informer runs a client-go informer, and replaces it with a new one whenever its list or watch fails.
// Left alone, that informer would go on serving old objects, back off for up to a minute, and then
// resume a watch that cannot be told from one that is current.
type Informer struct {
	Spec
	factory *Factory
	logger  *zap.Logger
	stop    context.CancelFunc
	status  atomic.Pointer[Status]
}

func newInformer(spec Spec, factory *Factory, stop context.CancelFunc) *Informer {
	i := &Informer{Spec: spec, factory: factory, stop: stop, logger: factory.logger.With(
		zap.String("kind", factquery.KindName(spec.Scope.Kind)), zap.String("namespace", spec.Scope.Namespace),
		zap.String("name", spec.Scope.Name), zap.String("labelSelector", spec.Scope.LabelSelector),
	)}
	i.status.Store(&Status{State: Syncing, Since: time.Now(), Outdated: make(chan struct{})})
	return i
}

// Status returns the latest status.
func (i *Informer) Status() *Status { return i.status.Load() }

func (i *Informer) run(ctx context.Context) {
	defer func() {
		i.setStatus(Status{State: Syncing})
		close(i.Status().Outdated)
	}()
	for backoff := minBackoff; ; {
		before, began := i.Status().State, time.Now()
		err := i.listAndWatch(ctx)
		if ctx.Err() != nil {
			return
		}
		state := i.setFailed(err)
		if state != before || time.Since(began) > time.Minute {
			backoff = minBackoff
		}
		if !trigger.Sleep(ctx, wait.Jitter(backoff, 0.25)) {
			return
		}
		if backoff = min(2*backoff, maxRefusedBackoff); state == Syncing || state == NotServed {
			backoff = min(backoff, maxBackoff)
		}
	}
}

// listAndWatch is where every watch starts. It runs one client-go informer, until something fails.
func (i *Informer) listAndWatch(ctx context.Context) error {
	resource, err := i.factory.ResourceFor(ctx, i.Scope.Kind)
	if err != nil {
		return err
	}
	if i.Status().State == NotServed {
		i.setStatus(Status{State: Syncing})
	}
	// client-go would log each failure a second time.
	ctx, fail := context.WithCancelCause(klog.NewContext(ctx, klog.Logger{}))
	defer fail(nil)
	source := &listWatch{Spec: i.Spec, mapper: i.factory.Mapper, resource: resource, fail: fail, opened: trigger.New()}
	shared := cache.NewSharedInformer(source.forInformer(), &Object{}, 0)
	store := factquery.NewStore(i.Scope.Kind, resource.Namespaced)
	for _, path := range i.Indexes {
		_ = store.Index(path) // A bad path fails the queries that use it.
	}
	// Neither call fails on an informer that has yet to start.
	_ = shared.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { fail(err) })
	handler, _ := shared.AddEventHandler(onChange(func(object *Object) {
		if object.item != nil {
			store.Put(object.item)
		}
		i.factory.Changed()
	}, func(key factquery.Key) {
		store.Delete(key)
		i.factory.Changed()
	}))
	i.factory.goroutines.Go(func() { shared.RunWithContext(ctx) })

	select {
	case <-source.opened:
	case <-ctx.Done():
	}
	if cache.WaitFor(ctx, "", handler.HasSyncedChecker()) && ctx.Err() == nil {
		i.setStatus(Status{State: Synced, Store: store, Answered: true, shared: shared})
		i.logger.Info("cache synchronized", zap.Int("objects", len(shared.GetStore().ListKeys())))
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func onChange(put func(*Object), remove func(factquery.Key)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { put(added.(*Object)) },
		UpdateFunc: func(_, updated any) { put(updated.(*Object)) },
		DeleteFunc: func(deleted any) {
			name, _ := cache.DeletionHandlingObjectToName(deleted) // Every Object has a name.
			remove(factquery.Key(name))
		},
	}
}

func (i *Informer) setFailed(err error) State {
	next := Status{State: Failed, Err: err}
	_, next.Answered = errors.AsType[*apierrors.StatusError](err)
	log := i.logger.Warn
	switch factquery.ReasonOf(err) {
	case gavelv1.Unavailable_REASON_KIND_NOT_SERVED:
		next.State, next.Answered, log = NotServed, true, i.logger.Info
	case gavelv1.Unavailable_REASON_FORBIDDEN:
		next.State = Forbidden
	case gavelv1.Unavailable_REASON_NOT_SYNCED:
		// Requests wait for a cache that is syncing, and an aggregated API can be down for days.
		if code := statusCode(err); code < http.StatusInternalServerError && code != http.StatusUnauthorized {
			next.State = Syncing
		}
	default:
	}
	before := i.Status()
	if i.setStatus(next); before.State != next.State || before.Err == nil {
		log("cache unavailable", zap.String("state", string(next.State)), zap.Error(err))
	}
	return next.State
}

// setStatus is only called from run's goroutine.
func (i *Informer) setStatus(next Status) {
	before := i.Status()
	next.Since, next.Answered, next.Outdated = before.Since, next.Answered || before.Answered, make(chan struct{})
	if next.State != before.State {
		next.Since = time.Now()
	}
	i.status.Store(&next)
	close(before.Outdated)
	i.factory.Changed()
}
