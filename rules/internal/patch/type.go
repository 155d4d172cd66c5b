// Package patch applies a mutation's result to a draft of an object, at the cost of what it changes.
// Kubernetes' own patchers are the reference: they take over wherever this package is not sure to agree.
package patch

import (
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// Type says how the lists and maps of a value merge. The zero Type knows no value.
type Type struct {
	schemas *schemas
	ref     smd.TypeRef
}

type schemas struct {
	exact *smd.Schema
	// open lets every struct have further fields, such as those of a newer cluster.
	open func() *smd.Schema
}

func newSchemas(exact *smd.Schema) *schemas {
	return &schemas{exact, sync.OnceValue(func() *smd.Schema {
		open := &smd.Schema{}
		for _, named := range exact.Types {
			open.Types = append(open.Types, smd.TypeDef{Name: named.Name, Atom: opened(smd.TypeRef{Inlined: named.Atom}).Inlined})
		}
		return open
	})}
}

// anything is the type that every schema of Kubernetes has for what it does not know.
var anything = smd.TypeRef{NamedType: new("__untyped_deduced_")}

func opened(ref smd.TypeRef) smd.TypeRef {
	if list := ref.Inlined.List; list != nil {
		ref.Inlined.List = &smd.List{ElementType: opened(list.ElementType), ElementRelationship: list.ElementRelationship, Keys: list.Keys}
	}
	if closed := ref.Inlined.Map; closed != nil {
		open := &smd.Map{ElementType: opened(closed.ElementType), ElementRelationship: closed.ElementRelationship}
		if open.ElementType == (smd.TypeRef{}) {
			open.ElementType = anything
		}
		for _, field := range closed.Fields {
			open.Fields = append(open.Fields, smd.StructField{Name: field.Name, Type: opened(field.Type), Default: field.Default})
		}
		ref.Inlined.Map = open
	}
	return ref
}

// TypeOf finds a kind in a converter's schema.
func TypeOf(converter managedfields.TypeConverter, kind schema.GroupVersionKind) (Type, error) {
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(kind)
	value, err := converter.ObjectToTyped(empty)
	if err != nil {
		return Type{}, err
	}
	return Type{newSchemas(value.Schema()), value.TypeRef()}, nil
}

func (t Type) atom() smd.Atom {
	if t.schemas == nil {
		return smd.Atom{}
	}
	atom, _ := t.schemas.exact.Resolve(t.ref)
	return atom
}

func (t Type) of(ref smd.TypeRef) Type { return Type{t.schemas, ref} }

// memberOf also reports whether the key is a field, and not one of a map's.
func (t Type) memberOf(parent *smd.Map, key string) (member Type, isField bool) {
	if field, found := parent.FindField(key); found {
		return t.of(field.Type), true
	}
	return t.of(parent.ElementType), false
}

// Member returns the type under a key.
func (t Type) Member(key string) Type {
	if parent := t.atom().Map; parent != nil {
		member, _ := t.memberOf(parent, key)
		return member
	}
	return Type{}
}

// Field is Member for a struct's own fields alone.
func (t Type) Field(key string) Type {
	if parent := t.atom().Map; parent != nil {
		if member, isField := t.memberOf(parent, key); isField {
			return member
		}
	}
	return Type{}
}

// Item returns the type of a list's items. It is the zero Type for any other value.
func (t Type) Item() Type {
	if list := t.atom().List; list != nil {
		return t.of(list.ElementType)
	}
	return Type{}
}

// IsKnown reports whether the schema has such a value.
func (t Type) IsKnown() bool { return t.atom() != smd.Atom{} }

// IsAtomic reports whether the value is a list or a map that can only be replaced whole.
func (t Type) IsAtomic() bool {
	atom := t.atom()
	return atom.Scalar == nil && (atom.List != nil && atom.List.ElementRelationship == smd.Atomic || atom.Map != nil && atom.Map.ElementRelationship == smd.Atomic)
}

// separable is an atomic struct's type, but with fields that merge.
func (t Type) separable() Type {
	atomic := t.atom().Map
	return t.of(smd.TypeRef{Inlined: smd.Atom{Map: &smd.Map{Fields: atomic.Fields, ElementType: atomic.ElementType}}})
}
