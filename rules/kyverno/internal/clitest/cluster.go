package clitest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// values are a test's own, or those of the file that it names.
type values struct {
	Namespaces        []corev1.Namespace
	NamespaceSelector []struct {
		Name   string
		Labels map[string]string
	}
	GlobalValues struct {
		Operation admissionv1.Operation `json:"request.operation"`
	}
}

// namespace is nil if it is not declared.
func (v *values) namespace(name string) (*rules.Object, error) {
	for _, declared := range v.Namespaces {
		if declared.Name == name {
			return celenv.Encode(declared)
		}
	}
	for _, declared := range v.NamespaceSelector {
		if declared.Name == name {
			return celenv.Encode(corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: declared.Labels}})
		}
	}
	return nil, nil
}

// cluster is the resources of a test's context.
type cluster []*rules.Object

// Lookup takes every kind to be served.
func (c cluster) Lookup(query rules.Query) (answer rules.Answer, _ error) {
	switch {
	case query.Access != nil:
		return answer, errors.New("a test has no cluster to review access")
	case query.Schema:
		definition, err := schemaless(query.Kind)
		return rules.Answer{Objects: []*rules.Object{definition}}, err
	}
	selector, err := labels.Parse(query.LabelSelector)
	if err != nil {
		return answer, err
	}
	_, namespaced := resourceOf(query.Kind)
	// Only the lookup tells that a custom kind has no namespace.
	_, isBuiltIn := kinds.ByKind(query.Kind)
	answer.ClusterScoped = !namespaced || !isBuiltIn && query.Namespace == ""
	for _, object := range c {
		if object.Kind() == query.Kind && (!namespaced || query.Namespace == "" || query.Namespace == object.Namespace()) &&
			(query.Name == "" || query.Name == object.Name()) && selector.Matches(labels.Set(object.Labels())) {
			answer.Objects = append(answer.Objects, object)
		}
	}
	slices.SortStableFunc(answer.Objects, func(a, b *rules.Object) int {
		return cmp.Or(cmp.Compare(a.Namespace(), b.Namespace()), cmp.Compare(a.Name(), b.Name()))
	})
	return answer, nil
}

// kindOf needs no definition. A resource of which there is no object may have any kind.
func (c cluster) kindOf(wanted schema.GroupVersionResource) (schema.GroupVersionKind, bool) {
	for _, object := range c {
		if resource, _ := resourceOf(object.Kind()); resource == wanted {
			return object.Kind(), true
		}
	}
	return wanted.GroupVersion().WithKind(wanted.Resource), true
}

// schemaless defines a custom kind whose maps merge, and whose lists are replaced.
func schemaless(kind schema.GroupVersionKind) (*rules.Object, error) {
	resource, _ := resourceOf(kind)
	return rules.ParseObject(fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": %q},
		"spec": {"group": %q, "scope": "Namespaced", "names": {"kind": %q, "plural": %q}, "versions": [{"name": %q, "served": true, "storage": true,
		"schema": {"openAPIV3Schema": {"type": "object", "properties": {
			"spec": {"x-kubernetes-preserve-unknown-fields": true}, "status": {"x-kubernetes-preserve-unknown-fields": true}}}}}]}}`,
		resource.GroupResource().String(), kind.Group, kind.Kind, resource.Resource, kind.Version))
}
