package rules

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Object is an immutable JSON object, parsed once, with exact 64-bit integers.
// A nil Object reads as empty.
type Object jsondoc.Document

// ParseObject parses JSON text that holds one object.
func ParseObject(text string) (*Object, error) {
	document, err := jsondoc.Parse(text)
	if err != nil {
		return nil, err
	}
	if document.Root().Kind() != jsondoc.Object {
		return nil, errors.New("not a JSON object")
	}
	return (*Object)(document), nil
}

// As decodes the object into a T, ignoring fields that T lacks, or gives nil for a nil object.
// The result is cached and shared between rules: copy it before changing it.
func As[T any](object *Object) (*T, error) {
	if object == nil {
		return nil, nil
	}
	return jsondoc.View((*jsondoc.Document)(object), func() (*T, error) {
		view := new(T)
		if err := kjson.Unmarshal([]byte(object.JSON()), view); err != nil {
			return nil, fmt.Errorf("decoding the %s: %w", object.Text("kind"), err)
		}
		return view, nil
	})
}

func (o *Object) root() jsondoc.Value { return (*jsondoc.Document)(o).Root() }

// JSON returns the text that the object was parsed from or, once it is mutated, writes it out.
func (o *Object) JSON() string {
	if o == nil {
		return "null"
	}
	return (*jsondoc.Document)(o).Text()
}

// Unstructured returns a private copy that has every field.
func (o *Object) Unstructured() *unstructured.Unstructured {
	content, _ := o.root().Untyped().(map[string]any)
	return &unstructured.Unstructured{Object: content}
}

// Text returns the string found by descending through keys, or "" if there is none.
func (o *Object) Text(keys ...string) string { return o.root().Get(keys...).Text() }

// SameAt reports whether both objects hold the same value, or none, at the keys.
func (o *Object) SameAt(other *Object, keys ...string) bool {
	return o.root().Get(keys...).Equal(other.root().Get(keys...))
}

// Kind returns the object's apiVersion and kind.
func (o *Object) Kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(o.Text("apiVersion"), o.Text("kind"))
}

// Name returns metadata.name.
func (o *Object) Name() string { return o.Text("metadata", "name") }

// Namespace returns metadata.namespace.
func (o *Object) Namespace() string { return o.Text("metadata", "namespace") }

// Labels returns a copy of metadata.labels.
func (o *Object) Labels() map[string]string { return o.root().Get("metadata", "labels").StringMap() }

// Annotations returns a copy of metadata.annotations.
func (o *Object) Annotations() map[string]string {
	return o.root().Get("metadata", "annotations").StringMap()
}
