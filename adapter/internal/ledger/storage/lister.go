package storage

import (
	"context"
	"encoding/json"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
)

const indexName = "index"

// Lister holds the decoded objects of one of Gavel's own cluster-scoped kinds.
type Lister[T any] struct{ indexer cache.Indexer }

// NewLister returns an empty lister, which indexes each object by the keys that index gives it.
func NewLister[T any](index func(*T) []string) Lister[T] {
	return Lister[T]{cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{
		indexName: func(object any) ([]string, error) { return index(object.(*T)), nil },
	})}
}

// Run follows the kind until ctx ends, and calls handle after each change. It takes an object that
// does not decode as deleted, so that one cannot stop the rest.
func (l Lister[T]) Run(ctx context.Context, factory *informers.Factory, kind schema.GroupVersionKind, logger *zap.Logger, handle func(informers.Event[T])) {
	factory.Subscribe(ctx, informers.Spec{Scope: factquery.Scope{Kind: kind}}, func(e informers.Event[informers.Object]) {
		old, next := l.Get(e.Object.Name), new(T)
		err := json.Unmarshal([]byte(e.Object.JSON), next)
		if err != nil {
			logger.Error("ignoring an object that does not decode", zap.String("kind", kind.Kind), zap.String("name", e.Object.Name), zap.Error(err))
		}
		// An indexer fails only on what has no name.
		if err == nil && e.Type != watch.Deleted {
			_ = l.indexer.Update(next)
			handle(informers.Event[T]{Type: e.Type, Old: old, Object: next})
		} else if old != nil {
			_ = l.indexer.Delete(old)
			handle(informers.Event[T]{Type: watch.Deleted, Object: old})
		}
	})
}

// Get returns nil if there is no such object.
func (l Lister[T]) Get(name string) *T {
	object, _, _ := l.indexer.GetByKey(name) // A store's lookups do not fail.
	typed, _ := object.(*T)
	return typed
}

// List returns every object.
func (l Lister[T]) List() []*T { return typed[T](l.indexer.List()) }

// ByIndex returns the objects that have the key.
func (l Lister[T]) ByIndex(key string) []*T {
	objects, _ := l.indexer.ByIndex(indexName, key) // The index exists.
	return typed[T](objects)
}

func typed[T any](objects []any) (all []*T) {
	for _, object := range objects {
		all = append(all, object.(*T))
	}
	return all
}
