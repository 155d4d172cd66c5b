package simulator

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

// An Addition is what the API server or a controller has copied from objects that the writer need not be able to read.
type Addition struct {
	From schema.GroupResource
	// Namespace is empty if those have none.
	Namespace string
	Values    []string
}

func (r *run) noteAddition(from schema.GroupResource, namespace string, values ...string) {
	if len(values) > 0 && !slices.ContainsFunc(r.outcome.Additions, func(known Addition) bool { return known.From == from && slices.Equal(known.Values, values) }) {
		r.outcome.Additions = append(r.outcome.Additions, Addition{from, namespace, values})
	}
}

// runPlugins does to a new object what the API server's default admission plugins do before any webhook.
// Only a live cluster has all that they read.
func (r *run) runPlugins(w *write) {
	if remote := r.cluster.remote; remote == nil || remote.Whole == nil || w.stored != nil || w.object == nil {
		return
	}
	earlier := r.cluster.unread
	r.cluster.unread = nil
	switch annotations := w.object.GetAnnotations(); {
	case w.of.is("", "Pod"):
		spec, _ := w.object.Object["spec"].(map[string]any)
		r.applyLimitRanges(w.namespace, spec)
		if spec != nil {
			workload.Admit(spec, r.instanceFor(w.namespace, spec))
		}
	case w.of.is("", "PersistentVolumeClaim") && annotations[corev1.BetaStorageClassAnnotation] == "":
		r.applyDefaultClass(w.object, "storageClassName", storagev1.SchemeGroupVersion.WithKind("StorageClass"), storagev1.Resource("storageclasses"),
			"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
	case w.of.is(networkingv1.GroupName, "Ingress") && annotations["kubernetes.io/ingress.class"] == "":
		r.applyDefaultClass(w.object, "ingressClassName", networkingv1.SchemeGroupVersion.WithKind("IngressClass"), networkingv1.Resource("ingressclasses"),
			networkingv1.AnnotationIsDefaultIngressClass)
	}
	// Few rules turn on these, and check goes without them altogether.
	if unread := r.cluster.unread; unread != nil {
		warning := manifest.Problem{File: r.outcome.Document.File, Warning: true, Message: "it is judged without some of what the API server would add: " + unread.Error()}
		if !slices.Contains(r.outcome.Caveats.Mistakes, warning) {
			r.outcome.Caveats.Mistakes = append(r.outcome.Caveats.Mistakes, warning)
		}
	}
	r.cluster.unread = earlier
}

// instanceFor has what the plugins ServiceAccount and Priority look up for a pod.
func (r *run) instanceFor(namespace string, spec map[string]any) workload.Instance {
	class, _ := spec["priorityClassName"].(string)
	instance := workload.Instance{ServiceAccount: r.cluster.serviceAccount(namespace, workload.ServiceAccountName(spec)), PriorityClass: r.cluster.priorityClass(class)}
	if account := instance.ServiceAccount; account != nil {
		var secrets []string
		for _, secret := range account.ImagePullSecrets {
			secrets = append(secrets, secret.Name)
		}
		r.noteAddition(corev1.Resource("serviceaccounts"), namespace, secrets...)
	}
	if found := instance.PriorityClass; found != nil {
		values := []string{fmt.Sprint(found.Value)}
		if class == "" {
			values = append(values, found.Name)
		}
		r.noteAddition(schema.GroupResource{Group: priorityClassKind.Group, Resource: "priorityclasses"}, "", values...)
	}
	return instance
}

func (r *run) applyLimitRanges(namespace string, spec map[string]any) {
	var added []string
	for _, limitRange := range all[corev1.LimitRange](r.cluster.find(corev1.SchemeGroupVersion.WithKind("LimitRange"), namespace, "")) {
		for _, limit := range limitRange.Spec.Limits {
			if limit.Type == corev1.LimitTypeContainer {
				added = slices.Concat(added, workload.DefaultResources(spec, "limits", limit.Default), workload.DefaultResources(spec, "requests", limit.DefaultRequest))
			}
		}
	}
	r.noteAddition(corev1.Resource("limitranges"), namespace, slices.Compact(slices.Sorted(slices.Values(added)))...)
}

// applyDefaultClass takes the newest of the classes that one of the annotations marks.
func (r *run) applyDefaultClass(object *unstructured.Unstructured, field string, kind schema.GroupVersionKind, resource schema.GroupResource, annotations ...string) {
	if _, isSet, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", field); isSet {
		return
	}
	defaults := slices.DeleteFunc(all[metav1.PartialObjectMetadata](r.cluster.find(kind, "", "")), func(class *metav1.PartialObjectMetadata) bool {
		return !slices.ContainsFunc(annotations, func(key string) bool { return class.Annotations[key] == "true" })
	})
	if len(defaults) == 0 {
		return
	}
	newest := slices.MinFunc(defaults, func(a, b *metav1.PartialObjectMetadata) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	setIfAbsent(object, newest.Name, "spec", field)
	r.noteAddition(resource, "", newest.Name)
}
