// Package factquery gives a fact query its meaning, once, for every source of objects.
package factquery

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The limits of one fact.
const (
	MaxObjects = 1000
	MaxBytes   = 2 << 20
	// Those of a large query leave room for the request in a message of 32 MiB.
	maxLargeObjects = 100_000
	maxLargeBytes   = 24 << 20
)

// The kinds that every source treats specially.
var (
	NamespaceKind = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
	CRDKind       = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
)

// KindOf converts a kind from the wire.
func KindOf(kind *gavelv1.Kind) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(kind.GetApiVersion(), kind.GetKind())
}

// Named asks for one object.
func Named(kind schema.GroupVersionKind, namespace, name string) *gavelv1.Query {
	return &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{
		Kind: &gavelv1.Kind{ApiVersion: kind.GroupVersion().String(), Kind: kind.Kind}, Namespace: namespace, Filter: &gavelv1.ObjectQuery_Name{Name: name},
	}}}
}

// KindName spells a kind for a message, such as "apps/v1 StatefulSet".
func KindName(kind schema.GroupVersionKind) string {
	return kind.GroupVersion().String() + " " + kind.Kind
}

// Error is a failure whose reason programs can tell.
type Error struct {
	Reason gavelv1.Unavailable_Reason
	Detail string
}

func (e *Error) Error() string { return e.Detail }

// Errorf makes an *Error.
func Errorf(reason gavelv1.Unavailable_Reason, format string, args ...any) error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}

// NotServed says that the cluster has no such kind.
func NotServed(kind schema.GroupVersionKind) error {
	return Errorf(gavelv1.Unavailable_REASON_KIND_NOT_SERVED, "%s is not served", KindName(kind))
}

// ReasonOf returns the reason of the *Error that err wraps, if there is one.
func ReasonOf(err error) gavelv1.Unavailable_Reason {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Reason
	}
	return gavelv1.Unavailable_REASON_UNSPECIFIED
}

// Fact answers a query with objects or, if err is set, with why there is no answer.
func Fact(query *gavelv1.Query, objects *gavelv1.Objects, err error) *gavelv1.Fact {
	if err != nil {
		unavailable := &gavelv1.Unavailable{Reason: ReasonOf(err), Detail: err.Error()}
		return &gavelv1.Fact{Query: query, Answer: &gavelv1.Fact_Unavailable{Unavailable: unavailable}}
	}
	return &gavelv1.Fact{Query: query, Answer: &gavelv1.Fact_Found{Found: objects}}
}

// ErrorOf is the reverse of Fact: nil, or why there is no answer.
func ErrorOf(fact *gavelv1.Fact) error {
	if unavailable := fact.GetUnavailable(); unavailable != nil {
		return &Error{unavailable.GetReason(), unavailable.GetDetail()}
	}
	return nil
}

// UnreadAsNotSupplied makes a failure to read give the verdict unknown, unless admission would surely meet it too.
func UnreadAsNotSupplied(fact *gavelv1.Fact) *gavelv1.Fact {
	unavailable := fact.GetUnavailable()
	if reason := unavailable.GetReason(); unavailable == nil || reason == gavelv1.Unavailable_REASON_KIND_NOT_SERVED || reason == gavelv1.Unavailable_REASON_TOO_LARGE {
		return fact
	}
	return Fact(fact.GetQuery(), nil, &Error{gavelv1.Unavailable_REASON_NOT_SUPPLIED, unavailable.GetDetail()})
}

// Answer puts items in order. It stops at the first one past the limits.
func Answer(kind schema.GroupVersionKind, clusterScoped bool, items iter.Seq[*Item]) (*gavelv1.Objects, error) {
	return AnswerTo(nil, kind, clusterScoped, items)
}

// AnswerTo is Answer within the limits of a query.
func AnswerTo(query *gavelv1.ObjectQuery, kind schema.GroupVersionKind, clusterScoped bool, items iter.Seq[*Item]) (*gavelv1.Objects, error) {
	maxObjects, maxBytes := MaxObjects, MaxBytes
	if query.GetLarge() {
		maxObjects, maxBytes = maxLargeObjects, maxLargeBytes
	}
	var found []*Item
	size := 0
	for item := range items {
		if item.tooDeep {
			return nil, tooDeep(kind, item.Key)
		}
		found = append(found, item)
		size += len(item.JSON())
		if len(found) > maxObjects || size > maxBytes {
			return nil, Errorf(gavelv1.Unavailable_REASON_TOO_LARGE,
				"too large: the query for %s selects more than %d objects or %d MiB", KindName(kind), maxObjects, maxBytes>>20)
		}
	}
	slices.SortFunc(found, func(a, b *Item) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	objects := &gavelv1.Objects{ClusterScoped: clusterScoped, Items: make([]*gavelv1.Object, len(found))}
	for i, item := range found {
		objects.Items[i] = item.object
	}
	return objects, nil
}

func tooDeep(kind schema.GroupVersionKind, key Key) error {
	return fmt.Errorf("%s %q is %w", KindName(kind), path.Join(key.Namespace, key.Name), jsondoc.ErrTooDeep)
}

// Only yields the item, or nothing if it is nil.
func Only(item *Item) iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		if item != nil {
			yield(item)
		}
	}
}
