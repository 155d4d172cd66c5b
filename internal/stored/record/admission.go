package record

import (
	"encoding/json"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Text returns an object's JSON, whichever form it has, or "" if there is no object.
func Text(object *gavelv1.Object) string {
	if inline := object.GetInline(); inline != nil {
		text, _ := json.Marshal(inline.AsMap()) // AsMap gives only what encodes.
		return string(text)
	}
	if object.GetJson() == "null" {
		return ""
	}
	return object.GetJson()
}

// RequestOf writes an admission as the request of an AdmissionReview.
func RequestOf(admission *gavelv1.Admission) *admissionv1.AdmissionRequest {
	request := envelopeOf(admission)
	raw := func(object *gavelv1.Object) (extension runtime.RawExtension) {
		if text := Text(object); text != "" {
			extension.Raw = []byte(text)
		}
		return extension
	}
	request.Object, request.OldObject, request.Options = raw(admission.GetObject()), raw(admission.GetOldObject()), raw(admission.GetOptions())
	return request
}

// envelopeOf is RequestOf without the objects.
func envelopeOf(admission *gavelv1.Admission) *admissionv1.AdmissionRequest {
	user := admission.GetUser()
	request := &admissionv1.AdmissionRequest{
		UID:       types.UID(admission.GetUid()),
		Operation: admissionv1.Operation(OperationName(admission.GetOperation())),
		Namespace: admission.GetNamespace(),
		Name:      admission.GetName(),
		UserInfo:  authenticationv1.UserInfo{Username: user.GetName(), UID: user.GetUid(), Groups: user.GetGroups()},
		DryRun:    new(admission.GetDryRun()),
	}
	request.Kind, request.Resource, request.SubResource = addressOf(admission.GetTarget())
	if admission.GetRequested() != nil {
		kind, resource, subresource := addressOf(admission.GetRequested())
		request.RequestKind, request.RequestResource, request.RequestSubResource = &kind, &resource, subresource
	}
	if len(user.GetExtra()) > 0 {
		request.UserInfo.Extra = make(map[string]authenticationv1.ExtraValue, len(user.GetExtra()))
		for key, extra := range user.GetExtra() {
			request.UserInfo.Extra[key] = extra.GetValues()
		}
	}
	return request
}

func addressOf(target *gavelv1.Target) (metav1.GroupVersionKind, metav1.GroupVersionResource, string) {
	kind := schema.FromAPIVersionAndKind(target.GetKind().GetApiVersion(), target.GetKind().GetKind())
	resource := metav1.GroupVersionResource{Group: target.GetGroup(), Version: target.GetVersion(), Resource: target.GetResource()}
	return metav1.GroupVersionKind(kind), resource, target.GetSubresource()
}

// AdmissionOf is the inverse of RequestOf.
func AdmissionOf(request *admissionv1.AdmissionRequest) *gavelv1.Admission {
	object := func(extension runtime.RawExtension) *gavelv1.Object {
		if len(extension.Raw) == 0 {
			return nil
		}
		return gavelv1.JSONObject(string(extension.Raw))
	}
	user := request.UserInfo
	admission := &gavelv1.Admission{
		Uid:       string(request.UID),
		Operation: gavelv1.Operation(gavelv1.Operation_value[operationPrefix+string(request.Operation)]),
		Target:    targetOf(request.Kind, request.Resource, request.SubResource),
		Namespace: request.Namespace,
		Name:      request.Name,
		User:      &gavelv1.User{Name: user.Username, Uid: user.UID, Groups: user.Groups, Extra: map[string]*gavelv1.Strings{}},
		Object:    object(request.Object),
		OldObject: object(request.OldObject),
		Options:   object(request.Options),
		DryRun:    request.DryRun != nil && *request.DryRun,
	}
	if request.RequestKind != nil && request.RequestResource != nil {
		admission.Requested = targetOf(*request.RequestKind, *request.RequestResource, request.RequestSubResource)
	}
	for key, values := range user.Extra {
		admission.User.Extra[key] = &gavelv1.Strings{Values: values}
	}
	return admission
}

func targetOf(kind metav1.GroupVersionKind, resource metav1.GroupVersionResource, subresource string) *gavelv1.Target {
	return &gavelv1.Target{
		Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Subresource: subresource,
		Kind: &gavelv1.Kind{ApiVersion: schema.GroupVersionKind(kind).GroupVersion().String(), Kind: kind.Kind},
	}
}
