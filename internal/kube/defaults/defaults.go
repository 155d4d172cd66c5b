// Package defaults does to an object what the API server does before admission sees it.
package defaults

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

// Error is a value that the API server would refuse for its type. It never quotes the value.
type Error struct {
	Field, Message string
}

func (e *Error) Error() string {
	return e.Field + ": " + e.Message
}

// Apply defaults and normalises an object of a built-in kind, keeping fields that it does not know.
// It leaves other kinds alone. After an error, which is an *Error for a value of the wrong type, the object is unchanged.
func Apply(object map[string]any) error { return ApplyFor(kinds.DefaultRelease, object) }

// ApplyFor is Apply with the defaults of another release.
func ApplyFor(release kinds.Release, object map[string]any) error {
	typed, isBuiltIn := newTyped(object)
	if !isBuiltIn {
		return nil
	}
	if mistake := checkType(object, reflect.TypeOf(typed)); mistake != nil {
		return mistake
	}
	if err := convert(object, typed); err != nil {
		return err
	}
	visit(reflect.ValueOf(typed))
	defaultByRelease(release, typed)
	var defaulted map[string]any
	if err := convert(typed, &defaulted); err != nil {
		return err
	}
	restoreUnknown(object, defaulted, reflect.TypeOf(typed))
	clear(object)
	maps.Copy(object, defaulted)
	return nil
}

// Decode is ApplyFor on the JSON of an object. It spares the usual one its three conversions.
func Decode(release kinds.Release, text []byte) (object map[string]any, _ error) {
	if document, err := jsondoc.Parse(string(text)); err == nil {
		whole := Edit{After: document.Root()}
		t, draft := typeOf(schema.FromAPIVersionAndKind(whole.After.Member("apiVersion").Text(), whole.After.Member("kind").Text())), jsondoc.NewDraft(whole.After)
		if t != nil && whole.checkTypes(t) == nil && whole.unknownField(t) == nil {
			_, decoded := whole.setDefaults(release, t, draft)
			if defaulted, err := document.With(draft); decoded && err == nil {
				return defaulted.Root().Untyped().(map[string]any), nil
			}
		}
	}
	if err := utiljson.Unmarshal(text, &object); err != nil {
		return nil, err
	}
	return object, ApplyFor(release, object)
}

func newTyped(object map[string]any) (runtime.Object, bool) {
	t := typeOf((&unstructured.Unstructured{Object: object}).GroupVersionKind())
	if t == nil {
		return nil, false
	}
	return reflect.New(t).Interface().(runtime.Object), true
}

// typeOf is nil unless the kind is built in.
func typeOf(kind schema.GroupVersionKind) reflect.Type {
	if kind == apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
		return reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]()
	}
	return scheme.Scheme.AllKnownTypes()[kind]
}

// convert goes through JSON as the API server does, which makes quantities canonical and drops nulls and zero values.
func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err == nil {
		err = utiljson.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("converting the object: %w", err)
	}
	return nil
}

// visit defaults every part of a typed object, parents first, so that a part that its parent adds is defaulted too.
func visit(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		visit(value.Elem())
	case reflect.Slice:
		for i := range value.Len() {
			visit(value.Index(i))
		}
	case reflect.Map:
		if value.Len() > 0 {
			defaultPodPart(value.Addr().Interface())
		}
	case reflect.Struct:
		part := value.Addr().Interface()
		for _, defaultPart := range defaulters {
			defaultPart(part)
		}
		for _, i := range shapeOf(value.Type()).nested {
			visit(value.Field(i))
		}
	default:
	}
}

// Each defaulter takes a pointer to any part of an object, and acts on the types that it knows.
// One that reads or sets anything below a Pod's, a container's or the metadata's own scalars must be known to partial.go.
var defaulters = []func(part any){defaultPodPart, defaultWorkload, defaultStorage, defaultNetwork, defaultConfiguration, defaultAutoscaler}

func ifZero[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

func ifNil[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}
