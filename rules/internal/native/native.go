// Package native does what the API server does to every write of a built-in kind before the kind's
// own checks: it fills in defaults and system metadata, and validates the metadata.
package native

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/rules"
)

// maxGeneratedPrefix is how much of generateName the API server keeps before its five random letters.
const maxGeneratedPrefix = 58

// Object is a pointer to a built-in type.
type Object[T any] interface {
	*T
	metav1.Object
}

// Prepare returns private, defaulted copies of the request's objects, with the metadata that the
// API server would give them. For a CREATE, old is nil.
func Prepare[T any, P Object[T]](request *rules.Request) (object, old P, err error) {
	if object, err = decode[T, P](request, request.Object); err != nil {
		return nil, nil, fmt.Errorf("decoding the object: %w", err)
	}
	if request.OldObject == nil {
		return object, nil, nil
	}
	if old, err = decode[T, P](request, request.OldObject); err != nil {
		return nil, nil, fmt.Errorf("decoding the old object: %w", err)
	}
	inherit(object, old)
	return object, old, nil
}

func decode[T any, P Object[T]](request *rules.Request, from *rules.Object) (P, error) {
	untyped := from.Unstructured()
	untyped.SetGroupVersionKind(request.Target.Kind)
	if err := defaults.Apply(untyped.Object); err != nil {
		return nil, err
	}
	object := P(new(T))
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(untyped.Object, object); err != nil {
		return nil, err
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), request.Namespace, metav1.NamespaceDefault))
	if prefix := object.GetGenerateName(); prefix != "" && object.GetName() == "" {
		object.SetName(prefix[:min(len(prefix), maxGeneratedPrefix)] + "xxxxx")
	}
	// The API server replaces managed fields that it cannot read, and never refuses them.
	object.SetManagedFields(nil)
	return object, nil
}

func inherit(object, old metav1.Object) {
	object.SetGeneration(old.GetGeneration())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetUID(cmp.Or(object.GetUID(), old.GetUID()))
	// An old object from a manifest has no identity of its own to compare.
	old.SetUID(cmp.Or(old.GetUID(), object.GetUID()))
	object.SetResourceVersion(cmp.Or(object.GetResourceVersion(), old.GetResourceVersion(), "1"))
	object.SetDeletionTimestamp(cmp.Or(old.GetDeletionTimestamp(), object.GetDeletionTimestamp()))
	object.SetDeletionGracePeriodSeconds(cmp.Or(object.GetDeletionGracePeriodSeconds(), old.GetDeletionGracePeriodSeconds()))
}

// CheckCreate validates the metadata of a new object.
func CheckCreate(meta *metav1.ObjectMeta, checkName validation.ValidateNameFunc) field.ErrorList {
	path := field.NewPath("metadata")
	errs := validation.ValidateObjectMeta(meta, true, checkName, path)
	builtIn := []string{"kubernetes", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	for i, finalizer := range meta.Finalizers {
		if !strings.Contains(finalizer, "/") && !slices.Contains(builtIn, finalizer) {
			errs = append(errs, field.Invalid(path.Child("finalizers").Index(i), finalizer, "needs a domain, as in example.com/cleanup"))
		}
	}
	return errs
}

// CheckUpdate validates the metadata of an update. The name only has to stay the same.
func CheckUpdate(meta, old *metav1.ObjectMeta) field.ErrorList {
	anyName := func(string, bool) []string { return nil }
	return append(CheckCreate(meta, anyName), validation.ValidateObjectMetaUpdate(meta, old, field.NewPath("metadata"))...)
}

// Invalid gives an error for each complaint of one of apimachinery's validators.
func Invalid[T any](path *field.Path, value T, complaints []string) (errs field.ErrorList) {
	for _, complaint := range complaints {
		errs = append(errs, field.Invalid(path, value, complaint))
	}
	return errs
}

// Findings lists each error once, sorted by field: validators that walk a map report in any order.
func Findings(errs field.ErrorList) []rules.Finding {
	findings := rules.FieldFindings(errs)
	compare := func(a, b rules.Finding) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	}
	slices.SortFunc(findings, compare)
	return slices.CompactFunc(findings, func(a, b rules.Finding) bool { return compare(a, b) == 0 })
}
