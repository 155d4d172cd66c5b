package factcache

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// shareQueries reports whether one query can lie in both scopes. None has both a name and a selector.
func shareQueries(a, b factquery.Scope) bool {
	both := factquery.Scope{
		Kind: a.Kind, Namespace: cmp.Or(a.Namespace, b.Namespace), Name: cmp.Or(a.Name, b.Name), LabelSelector: cmp.Or(a.LabelSelector, b.LabelSelector),
	}
	return b.Contains(both) && (both.Name == "" || both.LabelSelector == "")
}

func narrowness(s factquery.Scope) int {
	return min(len(s.Namespace), 1) + min(len(s.Name), 1) + min(len(s.LabelSelector), 1)
}

func specOf(read *gavelv1.Read) informers.Spec {
	// The ledger needs all of its own objects, on whichever replica comes to lead.
	spec := informers.Spec{Scope: factquery.ScopeOf(read), Indexes: read.GetIndexes(), Whole: read.GetLedger()}
	if len(read.GetFields()) == 0 {
		return spec
	}
	for _, text := range slices.Concat(read.GetFields(), read.GetIndexes()) {
		path, err := fieldpath.Parse(text)
		if err != nil {
			spec.Fields = nil // Keeping everything is never wrong.
			return spec
		}
		spec.Fields = append(spec.Fields, path)
	}
	if spec.Scope.Kind == factquery.NamespaceKind {
		// Any NamespaceSelection may need them.
		spec.Fields = append(spec.Fields, fieldpath.Path{"metadata", "annotations"})
	}
	return spec
}

// plan turns reads into one cache for each scope, the narrowest first.
//
// A query does not say which read it belongs to, and goes to the first cache that contains it. So a
// cache keeps the fields of every read that shares queries with it, but for those that are narrower.
func plan(reads []*gavelv1.Read) []informers.Spec {
	var declared []informers.Spec
	for _, read := range reads {
		if read.GetSubject() == gavelv1.Read_SUBJECT_UNSPECIFIED && !read.GetFresh() {
			declared = append(declared, specOf(read))
		}
	}
	caches := map[factquery.Scope]informers.Spec{}
	for _, own := range declared {
		if _, planned := caches[own.Scope]; planned {
			continue
		}
		cache := informers.Spec{Scope: own.Scope, Fields: own.Fields}
		for _, other := range declared {
			if other.Scope == own.Scope || shareQueries(own.Scope, other.Scope) && !own.Scope.Contains(other.Scope) {
				cache.Fields = cache.Fields.Union(other.Fields)
				cache.Indexes = slices.Concat(cache.Indexes, other.Indexes)
				cache.Whole = cache.Whole || other.Whole
			}
		}
		caches[own.Scope] = cache
	}
	return slices.SortedFunc(maps.Values(caches), func(a, b informers.Spec) int { return narrowness(b.Scope) - narrowness(a.Scope) })
}

// keepsFilter reports whether a cache holds what the query's filter looks at.
func keepsFilter(cache *informers.Spec, query *gavelv1.ObjectQuery) bool {
	keeps := func(text string) bool {
		if text == "" || cache.Fields == nil || slices.Contains(cache.Indexes, text) {
			return true
		}
		path, err := fieldpath.Parse(text)
		return err == nil && cache.Fields.Keeps(path)
	}
	return keeps(query.GetHaving().GetPath()) && keeps(query.GetSelecting().GetLabelsPath()) && keeps(query.GetSelecting().GetAnnotationsPath())
}
