package clitest

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// emptiedKeys have an empty map in place of null, as they would after an API server's decoding.
var emptiedKeys = []string{"labels", "annotations", "matchLabels", "nodeSelector", "data", "stringData"}

// resourceOf takes a kind that is not built in for a namespaced one.
func resourceOf(kind schema.GroupVersionKind) (_ schema.GroupVersionResource, namespaced bool) {
	if builtIn, found := kinds.ByKind(kind); found {
		return builtIn.GroupResource().WithVersion(kind.Version), builtIn.Namespaced
	}
	return kind.GroupVersion().WithResource(kinds.GuessPlural(kind.Kind)), true
}

// asLoaded is all that Kyverno's CLI does to an object: it sets no defaults.
func asLoaded(object *rules.Object) (*rules.Object, error) {
	content := object.Unstructured()
	if _, namespaced := resourceOf(object.Kind()); namespaced {
		content.SetNamespace(cmp.Or(object.Namespace(), metav1.NamespaceDefault))
	}
	emptyNulls(content.Object)
	return celenv.Encode(content.Object)
}

func emptyNulls(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			emptyNulls(item)
		}
	case map[string]any:
		for key, member := range value {
			if emptyNulls(member); member == nil && slices.Contains(emptiedKeys, key) {
				value[key] = map[string]any{}
			}
		}
	}
}

// tidied has no nulls, empty maps or empty lists, which do not count in a comparison.
func tidied(object *rules.Object) *unstructured.Unstructured {
	content, _ := tidy(object.Unstructured().Object).(map[string]any)
	return &unstructured.Unstructured{Object: content}
}

func tidy(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = tidy(item)
		}
		if value = slices.DeleteFunc(value, func(item any) bool { return item == nil }); len(value) == 0 {
			return nil
		}
		return value
	case map[string]any:
		for key, member := range value {
			value[key] = tidy(member)
		}
		if maps.DeleteFunc(value, func(_ string, member any) bool { return member == nil }); len(value) == 0 {
			return nil
		}
	}
	return value
}

func isSameObject(a, b *rules.Object) bool {
	return a.Kind() == b.Kind() && a.Namespace() == b.Namespace() && a.Name() == b.Name()
}
