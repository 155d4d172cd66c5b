package celenv

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

// Value returns an object as CEL sees it, or null for nil. Each object is converted once.
func Value(object *rules.Object) ref.Val {
	if object == nil {
		return types.NullValue
	}
	document := (*jsondoc.Document)(object)
	value, _ := jsondoc.View(document, func() (orderedMap, error) {
		return newOrderedMap(object.Unstructured().Object), nil
	})
	return value
}

// Part returns a part of an object as CEL sees it. An absent one is null.
func Part(value jsondoc.Value) ref.Val { return orderingAdapter{}.NativeToValue(value.Untyped()) }

// Ordered returns decoded JSON as CEL sees it.
func Ordered(value any) ref.Val { return orderingAdapter{}.NativeToValue(value) }

// orderedMap iterates by sorted key, where Kubernetes' order is random, so that a decision can be replayed.
type orderedMap struct{ traits.Mapper }

func newOrderedMap(members map[string]any) orderedMap {
	return orderedMap{types.NewStringInterfaceMap(orderingAdapter{}, members)}
}

func (m orderedMap) Iterator() traits.Iterator {
	keys := slices.Sorted(maps.Keys(m.Value().(map[string]any)))
	return types.NewStringList(types.DefaultTypeAdapter, keys).Iterator()
}

func (m orderedMap) IsZeroValue() bool { return m.Size() == types.IntZero }

type orderingAdapter struct{}

func (a orderingAdapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case map[string]any:
		return newOrderedMap(value)
	case []any:
		return types.NewDynamicList(a, value)
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

type requestViewKey struct{ inCondition bool }

type builtView struct {
	object *rules.Object
	err    error
}

// RequestView returns CEL's "request", made once for all policies.
func RequestView(request *rules.Request, inCondition bool) (*rules.Object, error) {
	// In a match condition, request.resource is what the user addressed, even where the object was converted.
	inCondition = inCondition && request.Requested != request.Target
	view := rules.Memo(request, requestViewKey{inCondition}, func() builtView {
		resource := request.Target.Resource
		if inCondition {
			resource = request.Requested.Resource
		}
		object, err := Encode(&admissionv1.AdmissionRequest{
			Kind:               metav1.GroupVersionKind(request.Target.Kind),
			Resource:           metav1.GroupVersionResource(resource),
			SubResource:        request.Target.Subresource,
			RequestKind:        new(metav1.GroupVersionKind(request.Requested.Kind)),
			RequestResource:    new(metav1.GroupVersionResource(request.Requested.Resource)),
			RequestSubResource: request.Requested.Subresource,
			Name:               request.Name,
			Namespace:          request.Namespace,
			Operation:          request.Operation,
			UserInfo:           request.User,
			DryRun:             &request.DryRun,
			Options:            runtime.RawExtension{Raw: []byte(request.Options.JSON())},
		})
		return builtView{object, err}
	})
	return view.object, view.err
}

type namespaceView struct{ object *rules.Object }

// NamespaceView looks up CEL's "namespaceObject": the parts of the request's Namespace that
// Kubernetes shows, or nil for a cluster-scoped object.
func NamespaceView(request *rules.Request) (*rules.Object, error) {
	stored, err := request.NamespaceObject()
	if stored == nil {
		return nil, err
	}
	view, err := jsondoc.View((*jsondoc.Document)(stored), func() (namespaceView, error) {
		namespace, err := rules.As[corev1.Namespace](stored)
		if err != nil {
			return namespaceView{}, err
		}
		object, err := Encode(plugincel.CreateNamespaceObject(namespace))
		return namespaceView{object}, err
	})
	return view.object, err
}

// Encode gives a value as the object that its JSON is.
func Encode[T any](value T) (*rules.Object, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encoding an object: %w", err)
	}
	return rules.ParseObject(string(text))
}
