package wire

import (
	"cmp"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// Operations maps the wire's operations to Kubernetes' names.
var Operations = map[gavelv1.Operation]admissionv1.Operation{
	gavelv1.Operation_OPERATION_CREATE:  admissionv1.Create,
	gavelv1.Operation_OPERATION_UPDATE:  admissionv1.Update,
	gavelv1.Operation_OPERATION_DELETE:  admissionv1.Delete,
	gavelv1.Operation_OPERATION_CONNECT: admissionv1.Connect,
}

// Request parses an admission, and takes from its object whatever the caller left out.
// Only the resource, which needs a table, may stay empty.
func Request(admission *gavelv1.Admission) (*rules.Request, error) {
	request := &rules.Request{
		UID:       admission.GetUid(),
		Target:    target(admission.GetTarget()),
		Requested: target(admission.GetRequested()),
		Namespace: admission.GetNamespace(),
		Name:      admission.GetName(),
		User:      admissions.UserInfo(admission.GetUser()),
		DryRun:    admission.GetDryRun(),
	}
	var err error
	if request.Object, err = Object(admission.GetObject()); err != nil {
		return nil, fmt.Errorf("object: %w", err)
	}
	if request.OldObject, err = Object(admission.GetOldObject()); err != nil {
		return nil, InField("admission.old_object", fmt.Errorf("old object: %w", err))
	}
	if request.Options, err = Object(admission.GetOptions()); err != nil {
		return nil, InField("admission.options", fmt.Errorf("options: %w", err))
	}
	if request.Operation, err = operation(admission.GetOperation(), request); err != nil {
		return nil, err
	}
	// Rules look for what is being deleted in the old object, and would find nothing to protect.
	if request.Operation == admissionv1.Delete && request.OldObject == nil {
		request.Object, request.OldObject = nil, request.Object
	}

	subject := cmp.Or(request.Object, request.OldObject)
	request.Namespace = cmp.Or(request.Namespace, subject.Namespace())
	// An API server leaves the name out of a deletecollection on purpose, and always sends a uid.
	if request.UID == "" || request.Target.Resource.Resource == "" {
		request.Name = cmp.Or(request.Name, subject.Name())
	}
	if request.Target.Kind.Kind == "" {
		request.Target.Kind = subject.Kind()
	}
	resource, kind := &request.Target.Resource, request.Target.Kind
	if resource.Version == "" {
		resource.Group, resource.Version = cmp.Or(resource.Group, kind.Group), kind.Version
	}
	if resource.Version == "" || resource.Resource == "" && kind.Kind == "" {
		return nil, errors.New("the object has no apiVersion and kind, and no target names them")
	}
	return request, nil
}

func operation(given gavelv1.Operation, request *rules.Request) (admissionv1.Operation, error) {
	hasNew, hasOld := request.Object != nil, request.OldObject != nil
	name, known := Operations[given]
	switch {
	case !known && given != gavelv1.Operation_OPERATION_UNSPECIFIED:
		return "", InField("admission.operation", fmt.Errorf("unknown operation %d", given))
	case name == admissionv1.Update && !hasOld:
		return "", InField("admission.old_object", errors.New("an UPDATE needs the old object"))
	case name == admissionv1.Delete || name == admissionv1.Connect || known && hasNew:
		return name, nil
	case !known && hasNew && hasOld:
		return admissionv1.Update, nil
	case !known && hasNew:
		return admissionv1.Create, nil
	case !known && hasOld:
		return admissionv1.Delete, nil
	default:
		return "", errors.New("the admission has no object")
	}
}

func target(source *gavelv1.Target) rules.Target {
	return rules.Target{
		Resource:    schema.GroupVersionResource{Group: source.GetGroup(), Version: source.GetVersion(), Resource: source.GetResource()},
		Subresource: source.GetSubresource(),
		Kind:        kindFrom(source.GetKind()),
	}
}

func kindFrom(kind *gavelv1.Kind) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(kind.GetApiVersion(), kind.GetKind())
}

func kindTo(kind schema.GroupVersionKind) *gavelv1.Kind {
	return &gavelv1.Kind{ApiVersion: kind.GroupVersion().String(), Kind: kind.Kind}
}
