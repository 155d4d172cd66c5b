package cluster

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// scope is the objects that one watch covers. An empty field does not narrow it.
type scope struct {
	kind                           schema.GroupVersionKind
	namespace, name, labelSelector string
}

func scopeOf(query *gavelv1.ObjectQuery) scope {
	return scope{factquery.KindOf(query.GetKind()), query.GetNamespace(), query.GetName(), query.GetLabelSelector()}
}

func (s scope) contains(other scope) bool {
	within := func(outer, inner string) bool { return outer == "" || outer == inner }
	return s.kind == other.kind &&
		within(s.namespace, other.namespace) && within(s.name, other.name) && within(s.labelSelector, other.labelSelector)
}

// sharesQueries reports whether one query can lie in both scopes. None has both a name and a selector.
func (s scope) sharesQueries(other scope) bool {
	both := scope{s.kind, cmp.Or(s.namespace, other.namespace), cmp.Or(s.name, other.name), cmp.Or(s.labelSelector, other.labelSelector)}
	return other.contains(both) && (both.name == "" || both.labelSelector == "")
}

func (s scope) narrowness() (count int) {
	for _, limit := range [...]string{s.namespace, s.name, s.labelSelector} {
		if limit != "" {
			count++
		}
	}
	return count
}

// want describes a cache.
type want struct {
	scope   scope
	keep    factquery.Projection
	indexes []string
}

func wantOf(read *gavelv1.Read) want {
	wanted := want{
		scope:   scope{factquery.KindOf(read.GetKind()), read.GetNamespace(), read.GetName(), read.GetLabelSelector()},
		indexes: read.GetIndexes(),
	}
	if len(read.GetFields()) == 0 {
		return wanted
	}
	for _, text := range slices.Concat(read.GetFields(), read.GetIndexes()) {
		path, err := fieldpath.Parse(text)
		if err != nil {
			wanted.keep = nil // Keeping everything is never wrong.
			return wanted
		}
		wanted.keep = append(wanted.keep, path)
	}
	if wanted.scope.kind == factquery.NamespaceKind {
		// Any NamespaceSelection may need them.
		wanted.keep = append(wanted.keep, fieldpath.Path{"metadata", "annotations"})
	}
	return wanted
}

// plan turns reads into one cache for each scope, the narrowest first.
//
// A query does not say which read it belongs to, and goes to the first cache that contains it. So a
// cache keeps the fields of every read that shares queries with it, but for those that are narrower.
func plan(reads []*gavelv1.Read) []want {
	var declared []want
	for _, read := range reads {
		if read.GetSubject() == gavelv1.Read_SUBJECT_UNSPECIFIED && !read.GetFresh() {
			declared = append(declared, wantOf(read))
		}
	}
	caches := map[scope]want{}
	for _, own := range declared {
		if _, planned := caches[own.scope]; planned {
			continue
		}
		cache := want{scope: own.scope, keep: own.keep}
		for _, other := range declared {
			if other.scope == own.scope || own.scope.sharesQueries(other.scope) && !own.scope.contains(other.scope) {
				cache.keep = cache.keep.Union(other.keep)
				cache.indexes = slices.Concat(cache.indexes, other.indexes)
			}
		}
		caches[own.scope] = cache
	}
	return slices.SortedFunc(maps.Values(caches), func(a, b want) int { return b.scope.narrowness() - a.scope.narrowness() })
}

// keepsFilter reports whether the cache holds what the query's filter looks at.
func (w want) keepsFilter(query *gavelv1.ObjectQuery) bool {
	return w.keeps(query.GetHaving().GetPath()) &&
		w.keeps(query.GetSelecting().GetLabelsPath()) && w.keeps(query.GetSelecting().GetAnnotationsPath())
}

func (w want) keeps(text string) bool {
	if text == "" || w.keep == nil || slices.Contains(w.indexes, text) {
		return true
	}
	path, err := fieldpath.Parse(text)
	return err == nil && w.keep.Keeps(path)
}
