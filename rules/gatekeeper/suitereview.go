package gatekeeper

import (
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/rules"
)

// suiteRequest makes the review of a case's object. Nothing is defaulted, and an AdmissionReview may be incomplete.
func suiteRequest(objects []*rules.Object) (*rules.Request, error) {
	if len(objects) != 1 {
		return nil, fmt.Errorf("must be one object, not %d", len(objects))
	}
	object := objects[0]
	if object.Kind().GroupKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview").GroupKind() {
		return &rules.Request{Target: rules.Target{Kind: object.Kind()}, Name: object.Name(), Namespace: object.Namespace(), Object: object}, nil
	}
	review, err := rules.As[admissionv1.AdmissionReview](object)
	if err != nil {
		return nil, err
	}
	if review.Request == nil {
		return nil, errors.New("the AdmissionReview has no request")
	}
	return requestOf(review.Request)
}

func requestOf(written *admissionv1.AdmissionRequest) (*rules.Request, error) {
	var errs []error
	parse := func(name string, text runtime.RawExtension) *rules.Object {
		if text.Raw == nil {
			return nil
		}
		object, err := rules.ParseObject(string(text.Raw))
		if err != nil {
			errs = append(errs, fmt.Errorf("request.%s: %w", name, err))
		}
		return object
	}
	request := &rules.Request{
		UID: string(written.UID), Operation: written.Operation, Name: written.Name, Namespace: written.Namespace,
		User: written.UserInfo, DryRun: ptr.Deref(written.DryRun, false),
		Target:    rules.Target{Kind: schema.GroupVersionKind(written.Kind), Resource: schema.GroupVersionResource(written.Resource), Subresource: written.SubResource},
		Requested: rules.Target{Subresource: written.RequestSubResource},
		Object:    parse("object", written.Object), OldObject: parse("oldObject", written.OldObject), Options: parse("options", written.Options),
	}
	if written.RequestKind != nil {
		request.Requested.Kind = schema.GroupVersionKind(*written.RequestKind)
	}
	if written.RequestResource != nil {
		request.Requested.Resource = schema.GroupVersionResource(*written.RequestResource)
	}
	if request.Operation == admissionv1.Delete {
		request.Object = nil
	}
	if len(errs) == 0 && request.Object == nil && request.OldObject == nil {
		return nil, errors.New("the request needs an object or an oldObject, and a DELETE an oldObject")
	}
	return request, errors.Join(errs...)
}

// suiteInventory is the whole cluster of a case. Unlike a state file's, its objects stay as they are written.
type suiteInventory []*rules.Object

// Lookup knows the queries that Constraints ask: for a kind, in a namespace, by a name.
func (i suiteInventory) Lookup(query rules.Query) (rules.Answer, error) {
	return rules.Answer{Objects: slices.DeleteFunc(slices.Clone(i), func(object *rules.Object) bool {
		return object.Kind() != query.Kind || query.Namespace != "" && object.Namespace() != query.Namespace || query.Name != "" && object.Name() != query.Name
	})}, nil
}

func (i suiteInventory) kinds() (kinds []schema.GroupVersionKind) {
	for _, object := range i {
		if !slices.Contains(kinds, object.Kind()) {
			kinds = append(kinds, object.Kind())
		}
	}
	return kinds
}
