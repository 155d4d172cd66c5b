package simulator

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gavel-policy/gavel/internal/kube/workload"
)

// serverOwned is the metadata that a client cannot choose.
var serverOwned = []string{"uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"}

// InheritedMetadata is all that an update gets from the stored object before it is mutated.
var InheritedMetadata = append([]string{"generation", "managedFields"}, serverOwned...)

// inherit gives a write the server-owned metadata of the stored object, or none if there is none.
func inherit(object, stored *unstructured.Unstructured) {
	keys := InheritedMetadata
	if stored == nil {
		keys = serverOwned
	}
	for _, key := range keys {
		copyField(object, stored, "metadata", key)
	}
}

func copyField(to, from *unstructured.Unstructured, path ...string) {
	unstructured.RemoveNestedField(to.Object, path...)
	if from == nil {
		return
	}
	if value, found, _ := unstructured.NestedFieldNoCopy(from.Object, path...); found {
		_ = unstructured.SetNestedField(to.Object, value, path...) // It fails only on a type that validation refuses anyway.
	}
}

// generatedSuffixLength is how much the API server adds to metadata.generateName.
const generatedSuffixLength = 5

// finishCreate does what the API server does to a new object between mutation and validation.
// What is random there comes from serial here, so that runs repeat.
func (t *objectType) finishCreate(object *unstructured.Unstructured, now time.Time, serial int) {
	if prefix := object.GetGenerateName(); prefix != "" && object.GetName() == "" {
		prefix = prefix[:min(len(prefix), validation.DNS1123LabelMaxLength-generatedSuffixLength)]
		object.SetName(fmt.Sprintf("%s%0*x", prefix, generatedSuffixLength, serial))
	}
	inherit(object, nil)
	// A kubelet registers its Node together with the status.
	if t.hasStatus() && !t.is("", "Node") {
		copyField(object, t.blank(object), "status")
	}
	if t.countsGenerations() {
		object.SetGeneration(1)
	}
	t.fillStored(object, now, serial)
	object.SetResourceVersion("")
	if t.is("batch", "Job") {
		workload.GenerateSelector(object)
	}
}

// blank returns what a built-in type holds when nothing is set. For a custom type it returns nil.
func (t *objectType) blank(like *unstructured.Unstructured) *unstructured.Unstructured {
	blank := &unstructured.Unstructured{}
	blank.SetGroupVersionKind(like.GroupVersionKind())
	if t.custom {
		return nil
	}
	if defaulted, err := decodeJSON(encode(blank), t); err == nil {
		return defaulted
	}
	return nil
}

// fillStored adds what every stored object of the type has, where a manifest stands in for one.
func (t *objectType) fillStored(object *unstructured.Unstructured, now time.Time, serial int) {
	if object.GetUID() == "" {
		object.SetUID(types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012x", serial)))
	}
	if created := object.GetCreationTimestamp(); created.IsZero() {
		object.SetCreationTimestamp(metav1.NewTime(now))
	}
	if object.GetResourceVersion() == "" {
		object.SetResourceVersion("1")
	}
	if object.GetGeneration() == 0 && t.countsGenerations() {
		object.SetGeneration(1)
	}
	switch {
	case t.is("", "Pod"):
		setIfAbsent(object, string(corev1.PodPending), "status", "phase")
	case t.is("", "Namespace"):
		setIfAbsent(object, []any{string(corev1.FinalizerKubernetes)}, "spec", "finalizers")
		setIfAbsent(object, object.GetName(), "metadata", "labels", corev1.LabelMetadataName)
	}
}

func setIfAbsent(object *unstructured.Unstructured, value any, path ...string) {
	if _, found, _ := unstructured.NestedFieldNoCopy(object.Object, path...); !found {
		_ = unstructured.SetNestedField(object.Object, value, path...) // Defaulting has checked the types on the way.
	}
}

// finishUpdate does what the API server does to an updated object between mutation and validation.
func (t *objectType) finishUpdate(object, stored *unstructured.Unstructured) error {
	inherit(object, stored)
	if t.hasStatus() {
		copyField(object, stored, "status")
	}
	switch {
	case t.is("", "Namespace"):
		copyField(object, stored, "spec", "finalizers")
	case t.is("", "Service"):
		if err := keepAllocations(object, stored); err != nil {
			return err
		}
	}
	if t.countsGenerations() && t.startsGeneration(object, stored) {
		object.SetGeneration(stored.GetGeneration() + 1)
	}
	return nil
}

func (t *objectType) is(group, kind string) bool {
	return t.resource.Group == group && t.resource.Kind == kind
}

var (
	generationGroups = []string{
		"apps", "batch", "policy", "discovery.k8s.io", "apiextensions.k8s.io", "admissionregistration.k8s.io", "flowcontrol.apiserver.k8s.io",
	}
	generationKinds = []schema.GroupKind{
		{Kind: "Pod"}, {Kind: "PodTemplate"}, {Kind: "ReplicationController"}, {Group: "scheduling.k8s.io", Kind: "PriorityClass"},
		{Group: "networking.k8s.io", Kind: "Ingress"}, {Group: "networking.k8s.io", Kind: "IngressClass"}, {Group: "networking.k8s.io", Kind: "NetworkPolicy"},
	}
)

func (t *objectType) countsGenerations() bool {
	return t.custom || slices.Contains(generationGroups, t.resource.Group) ||
		slices.Contains(generationKinds, schema.GroupKind{Group: t.resource.Group, Kind: t.resource.Kind})
}

func (t *objectType) startsGeneration(object, stored *unstructured.Unstructured) bool {
	for _, side := range []map[string]any{object.Object, stored.Object} {
		for key := range side {
			if key != "metadata" && !reflect.DeepEqual(object.Object[key], stored.Object[key]) {
				return true
			}
		}
	}
	// A Deployment hands its annotations down to its ReplicaSets.
	return t.is("apps", "Deployment") && !reflect.DeepEqual(object.GetAnnotations(), stored.GetAnnotations())
}
