package informers

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

// Event is a change of one object. Old is nil unless it was modified.
type Event[T any] struct {
	Type        watch.EventType
	Old, Object *T
}

// Subscribe calls handle for each object that exists and then for each change, one call at a time,
// until ctx ends or the factory stops. What changed while no watch was open is reported too.
func (f *Factory) Subscribe(ctx context.Context, spec Spec, handle func(Event[Object])) {
	f.update(func() { f.subscriptions = append(f.subscriptions, &spec) })
	defer f.update(func() { f.subscriptions = slices.DeleteFunc(f.subscriptions, func(s *Spec) bool { return s == &spec }) })
	s := &subscription{handle: handle, seen: map[factquery.Key]*Object{}}
	for ctx.Err() == nil {
		f.mu.Lock()
		informer := feeding(f.running, spec)
		f.mu.Unlock()
		if informer == nil {
			return
		}
		s.follow(ctx, informer.Status())
	}
}

// subscription outlasts the client-go informers that feed it, so it remembers what it has reported.
type subscription struct {
	handle func(Event[Object])
	mu     sync.Mutex
	seen   map[factquery.Key]*Object
}

func (s *subscription) follow(ctx context.Context, status *Status) {
	if status.State == Synced {
		// Both calls fail only on an informer that has stopped, whose status is about to change.
		if handler, err := status.shared.AddEventHandler(onChange(s.put, s.remove)); err == nil {
			defer func() { _ = cache.ShutDownEventHandler(status.shared, handler) }()
			s.removeMissing(status.shared.GetStore())
		}
	}
	select {
	case <-status.Outdated:
	case <-ctx.Done():
	}
}

func (s *subscription) put(object *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := factquery.Key{Namespace: object.Namespace, Name: object.Name}
	old := s.seen[key]
	if s.seen[key] = object; old == nil {
		s.handle(Event[Object]{Type: watch.Added, Object: object})
	} else if old.ResourceVersion != object.ResourceVersion {
		s.handle(Event[Object]{watch.Modified, old, object})
	}
}

func (s *subscription) remove(key factquery.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeLocked(key)
}

func (s *subscription) removeMissing(store cache.Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, object := range s.seen {
		if _, exists, _ := store.Get(object); !exists { // A store's lookups do not fail.
			s.removeLocked(key)
		}
	}
}

func (s *subscription) removeLocked(key factquery.Key) {
	if old := s.seen[key]; old != nil {
		delete(s.seen, key)
		s.handle(Event[Object]{Type: watch.Deleted, Object: old})
	}
}

// MetadataWatches subscribes to the metadata of a changing set of resources. It is for one goroutine.
type MetadataWatches struct {
	Factory *Factory
	Handle  func(schema.GroupResource, Event[Object])
	cancels map[schema.GroupVersionKind]context.CancelFunc
}

// Set watches the resources until ctx ends, or a later call leaves them out.
func (w *MetadataWatches) Set(ctx context.Context, resources []kinds.Resource) {
	next := map[schema.GroupVersionKind]context.CancelFunc{}
	for _, resource := range resources {
		kind := resource.GroupVersionKind()
		if cancel := w.cancels[kind]; cancel != nil {
			next[kind] = cancel
		} else if next[kind] == nil {
			ctx, cancel := context.WithCancel(ctx)
			next[kind] = cancel
			spec := Spec{Scope: factquery.Scope{Kind: kind}, MetadataOnly: true}
			go w.Factory.Subscribe(ctx, spec, func(e Event[Object]) { w.Handle(resource.GroupResource(), e) })
		}
	}
	for kind, cancel := range w.cancels {
		if next[kind] == nil {
			cancel()
		}
	}
	w.cancels = next
}
