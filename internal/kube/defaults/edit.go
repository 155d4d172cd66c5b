package defaults

import (
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

// An Edit is an object, or a part of one, before and after a mutation. Its methods read only what differs.
type Edit struct{ Before, After jsondoc.Value }

func (e Edit) isNone() bool { return e.After.Equal(e.Before) }

func (e Edit) reversed() Edit { return Edit{e.After, e.Before} }

func (e Edit) member(name jsondoc.Name) Edit { return Edit{e.Before.Named(name), e.After.Named(name)} }

// child pairs a member or an item with what it was. Any pairing of items is safe, since all have one type,
// and this one finds those that a single insertion or removal has moved.
func (e Edit) child(i int) Edit {
	after := e.After.At(i)
	switch {
	case e.After.Kind() != e.Before.Kind():
		return Edit{After: after}
	case e.After.Kind() == jsondoc.Object:
		return Edit{e.Before.Twin(i, after), after}
	}
	if shift := e.Before.Len() - e.After.Len(); shift != 0 && after.Equal(e.Before.At(i+shift)) {
		return Edit{after, after}
	}
	return Edit{e.Before.At(i), after}
}

// firstMistake checks the children that differ.
func (e Edit) firstMistake(check func(child Edit) *Error) *Error {
	for i := range e.After.Len() {
		child := e.child(i)
		if child.After.Shares(child.Before) {
			continue
		}
		if mistake := check(child); mistake != nil && e.After.Kind() == jsondoc.Array {
			return mistake.under(fmt.Sprintf("[%d]", i))
		} else if mistake != nil {
			return mistake.underKey(child.After.Key())
		}
	}
	return nil
}

// IsBuiltIn reports whether a kind's types and defaults are known without a CRD.
func IsBuiltIn(kind schema.GroupVersionKind) bool { return typeOf(kind) != nil }

// CheckKind refuses an edit of the apiVersion or the kind.
func (e Edit) CheckKind() *Error {
	for _, key := range []string{"apiVersion", "kind"} {
		if field := e.member(jsondoc.NameOf(key)); field.Before.IsSet() && !field.isNone() {
			return &Error{Field: key, Message: "cannot be changed"}
		}
	}
	return nil
}

// CheckTypes is CheckKind, and then names the first value that an API server could not decode.
// Of a kind that is not built in, it knows only the metadata.
func (e Edit) CheckTypes(kind schema.GroupVersionKind) *Error {
	if mistake := e.CheckKind(); mistake != nil {
		return mistake
	}
	t := typeOf(kind)
	if t == nil {
		t = reflect.TypeFor[metav1.PartialObjectMetadata]()
	}
	return e.checkTypes(t)
}

// CheckTemplate is CheckTypes for a pod template.
func (e Edit) CheckTemplate() *Error { return e.checkTypes(reflect.TypeFor[corev1.PodTemplateSpec]()) }

func (e Edit) checkTypes(t reflect.Type) *Error {
	if t == nil || !e.After.IsSet() {
		return nil
	}
	switch s := shapeOf(t); {
	case s.isScalar():
		if decodeScalar(e.After, reflect.New(s.goType).Elem()) {
			return nil
		}
		return checkScalar(e.After.Untyped(), s.goType)
	case s.goType.Kind() == reflect.Slice && e.After.Kind() != jsondoc.Array:
		return &Error{Message: "must be a list"}
	case s.goType.Kind() != reflect.Slice && e.After.Kind() != jsondoc.Object:
		return &Error{Message: "must be a map"}
	default:
		return e.firstMistake(func(child Edit) *Error { return child.checkTypes(s.member(child.After.Key())) })
	}
}

// CheckFields names the first field that the edit added, and a built-in kind lacks. An object that had
// such a field to begin with comes from a newer cluster, which may know the added one too.
func (e Edit) CheckFields(kind schema.GroupVersionKind) *Error {
	t := typeOf(kind)
	if t == nil {
		return nil
	}
	if unknown := e.unknownField(t); unknown != nil && (Edit{After: e.Before}).unknownField(t) == nil {
		return unknown
	}
	return nil
}

func (e Edit) unknownField(t reflect.Type) *Error {
	s := shapeOf(t)
	if s.isScalar() {
		return nil
	}
	return e.firstMistake(func(child Edit) *Error {
		if known := s.member(child.After.Key()); known != nil {
			return child.unknownField(known)
		}
		return s.unknownField(child.After.Key())[0]
	})
}

// SetDefaults does in a draft of After what Apply would, for a built-in kind whose types have been checked.
// It does nothing where that would change Before too: the defaults known here are then not those of
// the object's cluster, and would pass for the mutation's doing.
func (e Edit) SetDefaults(kind schema.GroupVersionKind, draft *jsondoc.Draft) {
	t := typeOf(kind)
	if t == nil {
		return
	}
	if differs, _ := e.setDefaults(kinds.DefaultRelease, t, draft); differs {
		if before, _ := e.reversed().setDefaults(kinds.DefaultRelease, t, nil); before {
			draft.Reset()
		}
	}
}

// setDefaults reports whether there were any to set, and whether it could tell. The draft may be nil.
func (e Edit) setDefaults(release kinds.Release, t reflect.Type, draft *jsondoc.Draft) (differs, decoded bool) {
	typed, part := reflect.New(t), newPartial(e, t)
	if !part.decode(e, typed.Elem(), false) {
		return false, false
	}
	visit(typed)
	defaultByRelease(release, typed.Interface().(runtime.Object))
	w := writer{partial: part, draft: draft}
	w.write(e, typed.Elem(), false)
	return w.differs, true
}
