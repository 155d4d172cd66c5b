package factcache

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Peek answers from a cache that is in step with the cluster. It returns nil if there is none, or if
// the cache lacks a named object, which the watch may be about to deliver.
func (s *Source) Peek(query *gavelv1.Query) *gavelv1.Fact {
	var objects *gavelv1.Objects
	var err error
	switch subject := query.GetSubject().(type) {
	case *gavelv1.Query_Objects:
		objects, err = s.peekObjects(subject.Objects)
	case *gavelv1.Query_Schema:
		objects, err = s.peekSchema(factquery.KindOf(subject.Schema))
	}
	if objects == nil && err == nil {
		return nil
	}
	s.metrics.count(err)
	return factquery.Fact(query, objects, err)
}

// Lookup answers a query, waiting for a cache or asking the API server if need be.
func (s *Source) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	if fact := s.Peek(query); fact != nil {
		return fact
	}
	var objects *gavelv1.Objects
	var err error
	switch subject := query.GetSubject().(type) {
	case *gavelv1.Query_Objects:
		objects, err = s.objects(ctx, subject.Objects)
	case *gavelv1.Query_Schema:
		objects, err = s.schema(ctx, factquery.KindOf(subject.Schema))
	case *gavelv1.Query_Access:
		objects, err = s.reviewAccess(ctx, subject.Access)
	default:
		err = errors.New("the query has no subject")
	}
	s.metrics.count(err)
	return factquery.Fact(query, objects, err)
}

func (s *Source) cacheFor(query *gavelv1.ObjectQuery) *informers.Informer {
	asked := factquery.ScopeOf(query)
	for _, c := range s.caches.Load().byKind[asked.Kind] {
		if c.Scope.Contains(asked) {
			if !keepsFilter(&c.Spec, query) {
				return nil
			}
			return c
		}
	}
	return nil
}

// syncedStore returns nil unless a cache can answer at once.
func (s *Source) syncedStore(query *gavelv1.ObjectQuery) *factquery.Store {
	if c := s.cacheFor(query); c != nil && !query.GetFresh() {
		return c.Status().Store
	}
	return nil
}

// peekObjects returns neither objects nor an error when it cannot tell.
func (s *Source) peekObjects(query *gavelv1.ObjectQuery) (*gavelv1.Objects, error) {
	store := s.syncedStore(query)
	if store == nil {
		return nil, nil
	}
	var selected *factquery.Item
	if name := query.GetSelecting().GetNamespace(); name != "" {
		if selected = s.peekNamespace(name); selected == nil {
			return nil, nil
		}
	}
	objects, err := store.Find(query, selected)
	if isMiss(query, objects) {
		return nil, nil
	}
	return objects, err
}

func isMiss(query *gavelv1.ObjectQuery, objects *gavelv1.Objects) bool {
	return query.GetName() != "" && objects != nil && len(objects.GetItems()) == 0
}

func (s *Source) objects(ctx context.Context, query *gavelv1.ObjectQuery) (*gavelv1.Objects, error) {
	if query.GetFresh() && s.isForNamespace(query) {
		return s.readForNamespace(ctx, query)
	}
	if query.GetFresh() {
		return s.readLive(ctx, query, nil, causeFresh)
	}
	c, current, err := s.awaitCache(ctx, query)
	switch {
	case err != nil:
		return nil, err
	case c == nil:
		if s.options.Refresh != nil {
			s.options.Refresh()
		}
		return s.readLive(ctx, query, nil, causeUndeclared)
	case current.State == informers.NotServed && s.mayBeServed(c.Scope.Kind):
		return s.readLive(ctx, query, c.Fields, causeNotServed)
	case current.State != informers.Synced:
		return nil, current.Err
	}
	selected, err := s.selectedNamespace(ctx, query)
	if err != nil {
		return nil, err
	}
	objects, err := current.Store.Find(query, selected)
	if isMiss(query, objects) && (!s.isNamedByPolicy(query) || s.secondLookLimiter.Allow()) {
		return s.readLive(ctx, query, c.Fields, causeMiss)
	}
	return objects, err
}

// isNamedByPolicy is true of params, whose absence may be the usual state of things. An object that
// a request names, such as its owner, is more likely to be absent for being new.
func (s *Source) isNamedByPolicy(query *gavelv1.ObjectQuery) bool {
	asked := factquery.ScopeOf(query)
	return slices.ContainsFunc(s.caches.Load().byKind[asked.Kind], func(c *informers.Informer) bool {
		return c.Scope.Name != "" && c.Scope.Contains(asked)
	})
}

// mayBeServed allows a second look at a missing kind. Rules take it as having no objects, and its CRD
// may have come since the cache last looked.
func (s *Source) mayBeServed(kind schema.GroupVersionKind) bool {
	_, discovered := s.informers.Known(kind)
	return discovered || s.rediscoveryLimiter.Allow()
}

// awaitCache returns the query's cache once it is no longer syncing, or nil if it has none.
func (s *Source) awaitCache(ctx context.Context, query *gavelv1.ObjectQuery) (*informers.Informer, *informers.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	for {
		c := s.cacheFor(query)
		if c == nil {
			return nil, nil, nil
		}
		current := c.Status()
		if current.State != informers.Syncing {
			return c, current, nil
		}
		select {
		case <-current.Outdated:
		case <-ctx.Done():
			return nil, nil, notSynchronized(c, current)
		}
	}
}

func notSynchronized(c *informers.Informer, current *informers.Status) error {
	cause := factquery.KindName(c.Scope.Kind)
	if current.Err != nil {
		cause = current.Err.Error()
	}
	return factquery.Errorf(gavelv1.Unavailable_REASON_NOT_SYNCED, "caches not synchronized: %s", cause)
}

func (s *Source) peekNamespace(name string) *factquery.Item {
	asked := factquery.Scope{Kind: factquery.NamespaceKind, Name: name}
	for _, c := range s.caches.Load().byKind[asked.Kind] {
		if store := c.Status().Store; store != nil && c.Scope.Contains(asked) {
			return store.Get(factquery.Key{Name: name})
		}
	}
	return nil
}

// selectedNamespace returns the Namespace that a NamespaceSelection names, made up if it does not exist.
func (s *Source) selectedNamespace(ctx context.Context, query *gavelv1.ObjectQuery) (*factquery.Item, error) {
	name := query.GetSelecting().GetNamespace()
	if name == "" {
		return nil, nil
	}
	if cached := s.peekNamespace(name); cached != nil {
		return cached, nil
	}
	found, err := s.objects(ctx, factquery.Named(factquery.NamespaceKind, "", name).GetObjects())
	if err != nil {
		return nil, err
	}
	if len(found.GetItems()) == 0 {
		return factquery.BareNamespace(name), nil
	}
	return factquery.NewItem(found.GetItems()[0].GetJson())
}
