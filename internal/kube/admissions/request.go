package admissions

import (
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// RequestOf writes an admission as the request of an AdmissionReview.
func RequestOf(admission *gavelv1.Admission) *admissionv1.AdmissionRequest {
	request := EnvelopeOf(admission)
	raw := func(object *gavelv1.Object) (extension runtime.RawExtension) {
		if text := Text(object); text != "" {
			extension.Raw = []byte(text)
		}
		return extension
	}
	request.Object, request.OldObject, request.Options = raw(admission.GetObject()), raw(admission.GetOldObject()), raw(admission.GetOptions())
	return request
}

// EnvelopeOf is RequestOf without the objects.
func EnvelopeOf(admission *gavelv1.Admission) *admissionv1.AdmissionRequest {
	request := &admissionv1.AdmissionRequest{
		UID:       types.UID(admission.GetUid()),
		Operation: admissionv1.Operation(OperationName(admission.GetOperation())),
		Namespace: admission.GetNamespace(),
		Name:      admission.GetName(),
		UserInfo:  UserInfo(admission.GetUser()),
		DryRun:    new(admission.GetDryRun()),
	}
	request.Kind, request.Resource, request.SubResource = addressOf(admission.GetTarget())
	if admission.GetRequested() != nil {
		kind, resource, subresource := addressOf(admission.GetRequested())
		request.RequestKind, request.RequestResource, request.RequestSubResource = &kind, &resource, subresource
	}
	return request
}

func addressOf(target *gavelv1.Target) (metav1.GroupVersionKind, metav1.GroupVersionResource, string) {
	kind := schema.FromAPIVersionAndKind(target.GetKind().GetApiVersion(), target.GetKind().GetKind())
	resource := metav1.GroupVersionResource{Group: target.GetGroup(), Version: target.GetVersion(), Resource: target.GetResource()}
	return metav1.GroupVersionKind(kind), resource, target.GetSubresource()
}

// FromRequest is the inverse of RequestOf. What the request leaves out stays unset.
func FromRequest(request *admissionv1.AdmissionRequest) *gavelv1.Admission {
	admission := &gavelv1.Admission{
		Uid:       string(request.UID),
		Operation: operations[request.Operation],
		Target:    Target(schema.GroupVersionResource(request.Resource), schema.GroupVersionKind(request.Kind), request.SubResource),
		Namespace: request.Namespace,
		Name:      request.Name,
		User:      User(request.UserInfo),
		Object:    object(string(request.Object.Raw)),
		OldObject: object(string(request.OldObject.Raw)),
		Options:   object(string(request.Options.Raw)),
		DryRun:    request.DryRun != nil && *request.DryRun,
	}
	// An API server always sends these three, though they differ only after a conversion.
	if kind, resource := request.RequestKind, request.RequestResource; kind != nil && resource != nil && resource.Resource != "" &&
		(*kind != request.Kind || *resource != request.Resource || request.RequestSubResource != request.SubResource) {
		admission.Requested = Target(schema.GroupVersionResource(*resource), schema.GroupVersionKind(*kind), request.RequestSubResource)
	}
	return admission
}

// User converts a user. It is nil if info is empty.
func User(info authenticationv1.UserInfo) *gavelv1.User {
	if info.Username == "" && info.UID == "" && len(info.Groups)+len(info.Extra) == 0 {
		return nil
	}
	user := &gavelv1.User{Name: info.Username, Uid: info.UID, Groups: info.Groups}
	if len(info.Extra) > 0 {
		user.Extra = make(map[string]*gavelv1.Strings, len(info.Extra))
	}
	for key, values := range info.Extra {
		user.Extra[key] = &gavelv1.Strings{Values: values}
	}
	return user
}

var operations = map[admissionv1.Operation]gavelv1.Operation{
	admissionv1.Create: gavelv1.Operation_OPERATION_CREATE, admissionv1.Update: gavelv1.Operation_OPERATION_UPDATE,
	admissionv1.Delete: gavelv1.Operation_OPERATION_DELETE, admissionv1.Connect: gavelv1.Operation_OPERATION_CONNECT,
}

// OperationName is Kubernetes' name for an operation, or "" for one that the caller left out.
func OperationName(operation gavelv1.Operation) string {
	if operation == gavelv1.Operation_OPERATION_UNSPECIFIED {
		return ""
	}
	return strings.TrimPrefix(operation.String(), "OPERATION_")
}

// UserInfo is the reverse of User.
func UserInfo(source *gavelv1.User) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{Username: source.GetName(), UID: source.GetUid(), Groups: source.GetGroups()}
	if len(source.GetExtra()) > 0 {
		info.Extra = make(map[string]authenticationv1.ExtraValue, len(source.GetExtra()))
		for key, extra := range source.GetExtra() {
			info.Extra[key] = extra.GetValues()
		}
	}
	return info
}
