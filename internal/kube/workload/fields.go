package workload

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// fields is part of an object. Children are made untyped, to keep the fields of a newer cluster. A value of
// the wrong type reads as absent.
type fields = map[string]any

func text(of fields, path ...string) string {
	value, _, _ := unstructured.NestedString(of, path...)
	return value
}

func number(of fields, path ...string) (value int64, found bool) {
	value, found, _ = unstructured.NestedInt64(of, path...)
	return value, found
}

func isTrue(of fields, path ...string) bool {
	value, _, _ := unstructured.NestedBool(of, path...)
	return value
}

// items returns the maps in a list, not copies of them.
func items(of fields, path ...string) (found []fields) {
	value, _, _ := unstructured.NestedFieldNoCopy(of, path...)
	list, _ := value.([]any)
	for _, item := range list {
		if item, isMap := item.(map[string]any); isMap {
			found = append(found, item)
		}
	}
	return found
}

// add appends to a list. It leaves a value of another type for defaulting to report.
func add(to fields, key string, item fields) {
	if list, isList := to[key].([]any); isList || to[key] == nil {
		to[key] = append(list, item)
	}
}

// set fails only below a value of the wrong type, which defaulting reports.
func set(in fields, value any, path ...string) { _ = unstructured.SetNestedField(in, value, path...) }

func with(key, value string) func(fields) bool {
	return func(item fields) bool { return item[key] == value }
}

func containers(podSpec fields) []fields {
	return append(items(podSpec, "initContainers"), items(podSpec, "containers")...)
}

func addLabels(to *unstructured.Unstructured, added labels.Set) {
	to.SetLabels(labels.Merge(to.GetLabels(), added))
}

func annotate(object *unstructured.Unstructured, key, value string) {
	set(object.Object, value, "metadata", "annotations", key)
}

func truncate(name string, length int) string { return name[:min(len(name), length)] }
