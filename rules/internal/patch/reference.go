package patch

import (
	"context"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"golang.org/x/sync/semaphore"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	kubernetes "k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/cel/mutation"
	"k8s.io/client-go/kubernetes/scheme"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Kubernetes' patchers copy a value several times, at up to a hundred times its size, and cannot be stopped.
// So a process gives them only this much at once, apart from small values.
const (
	MaxReferenceBytes = 3 << 20
	smallBytes        = 32 << 10
)

var referenceBytes = semaphore.NewWeighted(MaxReferenceBytes)

// An API server sets this too. Each copy can double the object.
func init() { jsonpatch.AccumulatedCopySizeLimit = jsondoc.MaxGrowth }

// WithRoom calls what makes Go values of that much JSON, once there is room, unless the caller has gone by then.
func WithRoom(ctx context.Context, size int, convert func() error) error {
	if share := int64(min(size, MaxReferenceBytes)); size > smallBytes {
		if err := referenceBytes.Acquire(ctx, share); err != nil {
			return err
		}
		defer referenceBytes.Release(share)
	}
	return convert()
}

// standIn is the kind given to a value that has none, since Kubernetes patches only objects.
var standIn = corev1.SchemeGroupVersion.WithKind("Pod")

// byKubernetes runs one of Kubernetes' patchers.
func (p *Patch) byKubernetes(ctx context.Context, newPatcher func(plugincel.MutatingEvaluator) kubernetes.Patcher, live jsondoc.Value, t Type) (any, error) {
	result, exported := p.export()
	if !exported {
		return nil, jsondoc.ErrTooLarge
	}
	content, isObject := live.Untyped().(map[string]any)
	if !isObject {
		return nil, errWrongType
	}
	object := &unstructured.Unstructured{Object: content}
	var lacking []string
	standIns := map[string]any{"apiVersion": standIn.Version, "kind": standIn.Kind}
	for key, value := range standIns {
		if _, found := content[key]; !found {
			content[key], lacking = value, append(lacking, key)
		}
	}
	patched, err := newPatcher(evaluated{result}).Patch(ctx, kubernetes.Request{
		VersionedAttributes: &admission.VersionedAttributes{
			Attributes:      admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "", "", schema.GroupVersionResource{}, "", admission.Create, nil, false, nil),
			VersionedObject: admission.NewLazyObject(object),
		},
		ObjectInterfaces: objectInterfaces,
		TypeConverter:    converter{t, opened(t.ref), lacking},
	}, 0)
	if err != nil {
		return nil, err
	}
	if object, isObject = patched.(*unstructured.Unstructured); !isObject {
		return nil, fmt.Errorf("the patch gave a %T", patched)
	}
	for _, key := range lacking {
		// Whatever else a patch puts under an item's key is for the check of its type.
		if !p.IsItem || reflect.DeepEqual(object.Object[key], standIns[key]) {
			delete(object.Object, key)
		}
	}
	return object.Object, nil
}

// export gives lenient operations plain values, since Kubernetes cannot convert all that they may hold.
func (p *Patch) export() (_ ref.Val, ok bool) {
	if !p.Lenient || p.json.Kind() != jsondoc.Array {
		return p.result.Export()
	}
	var operations []ref.Val
	for _, each := range p.json.Children() {
		operation := &mutation.JSONPatchVal{Op: each.Member("op").Text(), Path: each.Member("path").Text(), From: each.Member("from").Text()}
		if value := each.Member("value"); value.Kind() != jsondoc.Absent {
			operation.Val = types.DefaultTypeAdapter.NativeToValue(value.Untyped())
		}
		operations = append(operations, operation)
	}
	return types.NewRefValList(types.DefaultTypeAdapter, operations), true
}

var objectInterfaces = admission.NewObjectInterfacesFromScheme(scheme.Scheme)

// evaluated hands Kubernetes' patchers a value that is already computed.
type evaluated struct{ ref.Val }

func (e evaluated) ForInput(context.Context, *admission.VersionedAttributes, *admissionv1.AdmissionRequest, plugincel.OptionalVariableBindings, *corev1.Namespace, int64) (plugincel.EvaluationResult, int64, error) {
	return plugincel.EvaluationResult{EvalResult: e.Val}, 0, nil
}

func (evaluated) CompilationErrors() []error { return nil }

// converter gives Kubernetes' patcher a Type.
type converter struct {
	Type
	// openRef is made once, since two values merge only if their types are the same.
	openRef smd.TypeRef
	// standIns are the fields that only the patcher needs.
	standIns []string
}

// ObjectToTyped tells the live object from the patch by its being allowed duplicates.
func (c converter) ObjectToTyped(object runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	content := object.(*unstructured.Unstructured).Object
	if len(options) > 0 {
		return c.live(content)
	}
	for _, key := range c.standIns {
		delete(content, key)
	}
	return c.configuration(content)
}

func (converter) TypedToObject(merged *typed.TypedValue) (runtime.Object, error) {
	content, _ := merged.AsValue().Unstructured().(map[string]any)
	return &unstructured.Unstructured{Object: content}, nil
}

func (c converter) live(content any) (*typed.TypedValue, error) {
	return typed.AsTyped(value.NewValueInterface(content), c.schemas.open(), c.openRef, typed.AllowDuplicates)
}

// configuration is checked against the exact schema, and merged by the open one.
func (c converter) configuration(content any) (*typed.TypedValue, error) {
	if _, err := typed.AsTyped(value.NewValueInterface(content), c.schemas.exact, c.ref); err != nil {
		return nil, err
	}
	return typed.AsTypedUnvalidated(value.NewValueInterface(content), c.schemas.open(), c.openRef), nil //nolint:staticcheck // The parts that a patch leaves alone may be invalid.
}

// byLibrary is Kubernetes' merge, without its refusal of atomic values.
func byLibrary(patch any, live jsondoc.Value, t Type) (any, error) {
	c := converter{Type: t, openRef: opened(t.ref)}
	configuration, err := c.configuration(patch)
	if err != nil {
		return nil, fmt.Errorf("error applying patch: failed to convert patch object to typed object: %w", err)
	}
	merged, err := c.live(live.Untyped())
	if err == nil {
		merged, err = merged.Merge(configuration)
	}
	if err != nil {
		return nil, fmt.Errorf("error applying patch: %w", err)
	}
	return merged.AsValue().Unstructured(), nil
}

// parse writes an empty list as one, where encoding/json would make it null.
func parse(content any) (jsondoc.Value, error) {
	text, err := json.Marshal(content, json.Deterministic(true))
	if err != nil {
		return jsondoc.Value{}, err
	}
	document, err := jsondoc.Parse(string(text))
	return document.Root(), err
}
