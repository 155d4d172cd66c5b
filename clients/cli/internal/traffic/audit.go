package traffic

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// errNotAdmitted marks an audit event that tells of no verdict of admission.
var errNotAdmitted = errors.New("the event is not about admission")

var (
	operations = map[string]admissionv1.Operation{
		"create": admissionv1.Create, "update": admissionv1.Update, "patch": admissionv1.Update,
		"delete": admissionv1.Delete, "deletecollection": admissionv1.Delete,
	}
	optionsKinds = map[admissionv1.Operation]string{
		admissionv1.Create: "CreateOptions", admissionv1.Update: "UpdateOptions", admissionv1.Delete: "DeleteOptions",
	}
	// These are admitted as CONNECT, whatever their verb.
	connections = []string{"attach", "exec", "portforward", "proxy"}
	// The API server's words for a denial. The one group that matches names the denier.
	denial = regexp.MustCompile(`admission webhook "([^"]+)" denied|ValidatingAdmissionPolicy '([^']+)' .*denied|violates (PodSecurity) "`)
)

func parseAuditEvent(line []byte) (*Entry, error) {
	var event auditv1.Event
	if kjson.Unmarshal(line, &event) != nil || event.GroupVersionKind() != auditv1.SchemeGroupVersion.WithKind("Event") {
		return nil, record.ErrForeign
	}
	if event.Stage != auditv1.StageResponseComplete || event.ObjectRef == nil || event.ResponseStatus == nil {
		return nil, errNotAdmitted
	}
	operation, decision := operationOf(&event), decisionOf(&event)
	if operation == "" || decision == nil {
		return nil, errNotAdmitted
	}
	request := requestOf(&event, operation)
	incomplete := fillObjects(request, &event)
	return &Entry{Incomplete: incomplete, Record: &record.Record{Time: event.StageTimestamp.Time, Admission: admissions.FromRequest(request), Decision: decision}}, nil
}

func operationOf(event *auditv1.Event) admissionv1.Operation {
	switch operation := operations[event.Verb]; {
	case event.ObjectRef.APIGroup == "" && slices.Contains(connections, event.ObjectRef.Subresource):
		return admissionv1.Connect
	case operation == admissionv1.Update && event.ResponseStatus.Code == http.StatusCreated:
		return admissionv1.Create // As in a server-side apply of a new object.
	default:
		return operation
	}
}

// decisionOf gives nil for a request that failed for a reason other than a policy.
func decisionOf(event *auditv1.Event) *gavelv1.Decision {
	id, status := string(event.AuditID), event.ResponseStatus
	if status.Code < http.StatusBadRequest {
		return &gavelv1.Decision{Id: id, Allowed: true, Verdict: gavelv1.Verdict_VERDICT_ALLOW}
	}
	denier := denial.FindStringSubmatch(status.Message)
	if denier == nil {
		return nil
	}
	// The denier's own message may quote a Secret that the log does not otherwise hold.
	return &gavelv1.Decision{Id: id, Verdict: gavelv1.Verdict_VERDICT_DENY, Findings: []*gavelv1.Finding{{
		Rule: cmp.Or(denier[1:]...), Message: "denied the request in the cluster", Actions: []gavelv1.Action{gavelv1.Action_ACTION_DENY},
	}}}
}

func requestOf(event *auditv1.Event, operation admissionv1.Operation) *admissionv1.AdmissionRequest {
	ref := event.ObjectRef
	_, rawQuery, _ := strings.Cut(event.RequestURI, "?")
	query, _ := url.ParseQuery(rawQuery) // What parses is kept, as in the API server.
	request := &admissionv1.AdmissionRequest{
		UID: event.AuditID, Operation: operation, Namespace: ref.Namespace, Name: ref.Name, SubResource: ref.Subresource,
		Resource: metav1.GroupVersionResource{Group: ref.APIGroup, Version: ref.APIVersion, Resource: ref.Resource},
		UserInfo: *cmp.Or(event.ImpersonatedUser, &event.User),
		DryRun:   new(query.Has("dryRun")),
	}
	if builtIn, found := kinds.ByResource(schema.GroupVersionResource(request.Resource)); found {
		request.Kind = metav1.GroupVersionKind{Group: builtIn.Group, Version: builtIn.Version, Kind: builtIn.Kind}
	}
	if kind := optionsKinds[operation]; kind != "" {
		request.Options.Raw, _ = json.Marshal(metav1.CreateOptions{ // Strings always encode.
			TypeMeta: metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: kind},
			DryRun:   query["dryRun"], FieldManager: query.Get("fieldManager"), FieldValidation: query.Get("fieldValidation"),
		})
	}
	return request
}

// fillObjects says what is missing, if the event lacks anything that admission saw.
func fillObjects(request *admissionv1.AdmissionRequest, event *auditv1.Event) (incomplete string) {
	// The response is nearer to what was validated: it has been through the cluster's mutations.
	object := objectOf(event.ResponseObject)
	if object == nil && (event.Verb == "create" || event.Verb == "update") {
		object = objectOf(event.RequestObject)
	}
	switch {
	case request.Operation == admissionv1.Connect:
		incomplete = "an audit log lacks the options of a connection"
	case request.Operation != admissionv1.Create:
		incomplete = "an audit log lacks the old object"
	case object == nil:
		incomplete = "the audit event has no object: it needs level Request or RequestResponse"
	}
	if object == nil {
		object = &unstructured.Unstructured{}
		object.SetGroupVersionKind(schema.GroupVersionKind(request.Kind))
		object.SetName(request.Name)
	}
	request.Kind, request.Name = metav1.GroupVersionKind(object.GroupVersionKind()), cmp.Or(request.Name, object.GetName())
	if request.Resource.Group == "" && request.Resource.Resource == "namespaces" {
		request.Namespace = request.Name
	} else {
		object.SetNamespace(request.Namespace)
	}
	if request.Operation == admissionv1.Create {
		// Storing it came after admission.
		object.SetResourceVersion("")
	}
	text, _ := json.Marshal(object.Object) // It came from JSON.
	if request.Operation != admissionv1.Delete {
		request.Object.Raw = text
	}
	if request.Operation == admissionv1.Update || request.Operation == admissionv1.Delete {
		request.OldObject.Raw = text
	}
	return incomplete
}

// objectOf gives nil for a body that is absent, or is not the written object.
func objectOf(body *runtime.Unknown) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if body == nil || kjson.Unmarshal(body.Raw, &object.Object) != nil || object.IsList() {
		return nil
	}
	if kind := object.GroupVersionKind(); kind.Kind == "" || kind.Group == metav1.GroupName || kind.Group == "" && kind.Kind == "Status" {
		return nil
	}
	return object
}
