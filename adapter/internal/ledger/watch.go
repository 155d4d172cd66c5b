package ledger

import (
	"context"
	"sync"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

// event is a change of one object. before is nil unless it was modified.
type event[T any] struct {
	kind          watch.EventType
	before, after *T
}

// notify calls handle for each change that the informer sees.
func notify[T any](informer cache.SharedIndexInformer, handle func(event[T])) {
	send := func(kind watch.EventType, before, after any) {
		if missed, isMissed := after.(cache.DeletedFinalStateUnknown); isMissed {
			after = missed.Obj
		}
		e := event[T]{kind: kind}
		e.before, _ = before.(*T)
		if e.after, _ = after.(*T); e.after != nil {
			handle(e)
		}
	}
	// It fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { send(watch.Added, nil, added) },
		UpdateFunc: func(before, after any) { send(watch.Modified, before, after) },
		DeleteFunc: func(deleted any) { send(watch.Deleted, nil, deleted) },
	})
}

// informerOf caches one of Gavel's own kinds as *T. It leaves out an object that does not decode,
// so that one cannot stop the rest.
func informerOf[T any, P pointerToObject[T]](api *api, of schema.GroupVersionResource, logger *zap.Logger, indexers cache.Indexers) cache.SharedIndexInformer {
	informer := dynamicinformer.NewFilteredDynamicInformer(api.dynamic, of, metav1.NamespaceAll, 0, indexers, nil).Informer()
	// It fails only on an informer that has started.
	_ = informer.SetTransform(func(item any) (any, error) {
		untyped, isUntyped := item.(*unstructured.Unstructured)
		if !isUntyped {
			return item, nil
		}
		untyped.SetManagedFields(nil)
		typed := P(new(T))
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(untyped.Object, typed); err != nil {
			logger.Error("ignoring an object that does not decode",
				zap.String("resource", of.Resource), zap.String("name", untyped.GetName()), zap.Error(err))
			return item, nil
		}
		return typed, nil
	})
	return informer
}

// cached returns the object that informerOf has by that name, or nil.
func cached[T any](informer cache.SharedIndexInformer, name string) *T {
	item, _, _ := informer.GetStore().GetByKey(name) // A store's lookups do not fail.
	typed, _ := item.(*T)
	return typed
}

type metadataEvent = event[metav1.PartialObjectMetadata]

// watches follows the metadata of resources, as they turn out to matter. It keeps only what identifies
// an object and, of a namespace, what selects it.
type watches struct {
	api    *api
	handle func(schema.GroupResource, metadataEvent)

	mu      sync.Mutex
	running map[schema.GroupVersionResource]context.CancelFunc
}

func newWatches(api *api, handle func(schema.GroupResource, metadataEvent)) *watches {
	return &watches{api: api, handle: handle, running: map[schema.GroupVersionResource]context.CancelFunc{}}
}

// follow watches the resource until ctx ends or keepOnly leaves it out.
func (w *watches) follow(ctx context.Context, of schema.GroupVersionResource) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running[of] != nil {
		return
	}
	informer := w.informer(of)
	notify(informer, func(e metadataEvent) { w.handle(of.GroupResource(), e) })
	ctx, w.running[of] = context.WithCancel(ctx)
	go informer.RunWithContext(ctx)
}

func (w *watches) informer(of schema.GroupVersionResource) cache.SharedIndexInformer {
	trim := func(full *metav1.PartialObjectMetadata) {
		if of != namespaces.GroupVersionResource {
			full.ObjectMeta = metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name, UID: full.UID, ResourceVersion: full.ResourceVersion}
		}
	}
	client := w.api.metadata.Resource(of)
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		WatchFuncWithContext: client.Watch,
		// An informer's own list comes in one piece, with every annotation, before any transform runs.
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page, err := client.List(ctx, metav1.ListOptions{Limit: pageSize, Continue: options.Continue})
			if err != nil {
				return nil, err
			}
			for i := range page.Items {
				trim(&page.Items[i])
			}
			return page, nil
		},
	}, &metav1.PartialObjectMetadata{}, 0, cache.Indexers{})
	_ = informer.SetTransform(func(item any) (any, error) {
		if full, isMetadata := item.(*metav1.PartialObjectMetadata); isMetadata {
			trim(full)
		}
		return item, nil
	})
	return informer
}

func (w *watches) keepOnly(wanted sets.Set[schema.GroupVersionResource]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for of, stop := range w.running {
		if !wanted.Has(of) {
			stop()
			delete(w.running, of)
		}
	}
}
