// Package admissions builds the Admission of a DecideRequest, and converts it to and from Kubernetes' AdmissionRequest.
package admissions

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Target names what a request is made to. It is nil if nothing is known of that.
func Target(resource schema.GroupVersionResource, kind schema.GroupVersionKind, subresource string) *gavelv1.Target {
	if resource.Empty() && kind.Empty() && subresource == "" {
		return nil
	}
	target := &gavelv1.Target{Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Subresource: subresource}
	if kind.Kind != "" {
		target.Kind = &gavelv1.Kind{ApiVersion: kind.GroupVersion().String(), Kind: kind.Kind}
	}
	return target
}

// Write is a request that no API server sent: a create, an update or a delete, by which of its objects are set.
type Write struct {
	// Resource and Kind stay empty for a kind whose resource the caller does not know.
	Resource        schema.GroupVersionResource
	Kind            string
	Namespace, Name string
	User            *gavelv1.User
	// Object and OldObject are JSON.
	Object, OldObject string
}

// Admission returns what an API server would send for the write.
func (w Write) Admission() *gavelv1.Admission {
	operation, options := gavelv1.Operation_OPERATION_UPDATE, "UpdateOptions"
	switch {
	case w.OldObject == "":
		operation, options = gavelv1.Operation_OPERATION_CREATE, "CreateOptions"
	case w.Object == "":
		operation, options = gavelv1.Operation_OPERATION_DELETE, "DeleteOptions"
	}
	if w.Resource.Group == "" && w.Resource.Resource == "namespaces" {
		w.Namespace = w.Name
	}
	return &gavelv1.Admission{
		Operation: operation, Target: Target(w.Resource, w.Resource.GroupVersion().WithKind(w.Kind), ""),
		Namespace: w.Namespace, Name: w.Name, User: w.User, Object: object(w.Object), OldObject: object(w.OldObject),
		Options: object(`{"apiVersion":"meta.k8s.io/v1","kind":"` + options + `"}`),
	}
}

func object(text string) *gavelv1.Object {
	if text == "" {
		return nil
	}
	return gavelv1.JSONObject(text)
}
