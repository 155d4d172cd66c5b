package factquery

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Scope is a set of objects that one list or watch can select. An empty field does not narrow it.
type Scope struct {
	Kind                           schema.GroupVersionKind
	Namespace, Name, LabelSelector string
}

// Scoped is a *gavelv1.Read or a *gavelv1.ObjectQuery.
type Scoped interface {
	GetKind() *gavelv1.Kind
	GetNamespace() string
	GetName() string
	GetLabelSelector() string
}

// ScopeOf returns the objects that a read declares, or that a query chooses from.
func ScopeOf(s Scoped) Scope {
	return Scope{KindOf(s.GetKind()), s.GetNamespace(), s.GetName(), s.GetLabelSelector()}
}

// Contains reports whether other lies within s. Selectors are compared as text.
func (s Scope) Contains(other Scope) bool {
	within := func(outer, inner string) bool { return outer == "" || outer == inner }
	return s.Kind == other.Kind &&
		within(s.Namespace, other.Namespace) && within(s.Name, other.Name) && within(s.LabelSelector, other.LabelSelector)
}

// Covers reports whether a rule that declares the read may make the query.
func Covers(read *gavelv1.Read, query *gavelv1.Query) bool {
	switch read.GetSubject() {
	case gavelv1.Read_SUBJECT_ACCESS:
		return query.GetAccess() != nil
	case gavelv1.Read_SUBJECT_SCHEMA:
		return query.GetSchema() != nil
	default:
		objects := query.GetObjects()
		path := objects.GetHaving().GetPath()
		return objects != nil && read.GetFresh() == objects.GetFresh() && ScopeOf(read).Contains(ScopeOf(objects)) &&
			(read.GetLarge() || !objects.GetLarge()) && (path == "" || slices.Contains(read.GetIndexes(), path))
	}
}
