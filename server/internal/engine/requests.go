package engine

import (
	"encoding/json"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// The engine makes up requests to learn how a stored object, or a pod that is yet to be made, would fare.

// withName gives a deletecollection the name of the object that it is about to delete.
func withName(request *rules.Request) *rules.Request {
	if request.Name != "" || request.Operation != admissionv1.Delete || request.OldObject.Name() == "" {
		return request
	}
	named := request.WithObject(request.Object)
	named.Name = request.OldObject.Name()
	return named
}

// asCreate is the request that would create the object, made by the same user.
func asCreate(request *rules.Request, object *rules.Object) *rules.Request {
	create := request.WithObject(object)
	create.Operation, create.OldObject, create.Options, create.Explain = admissionv1.Create, nil, nil, false
	create.Name, create.Target.Subresource, create.Requested.Subresource = object.Name(), "", ""
	return create
}

// asUpdate is an update that changes nothing of what the request creates.
func asUpdate(create *rules.Request) *rules.Request {
	update := create.WithObject(create.Object)
	update.Operation, update.OldObject = admissionv1.Update, create.Object
	return update
}

// withoutTemplate is a workload with nothing that its pods are made from.
func withoutTemplate(kind workload.Kind, object *rules.Object) (*rules.Object, error) {
	bare, path := object.Unstructured(), kind.Template
	if len(path) == 0 {
		path = []string{"spec"}
	}
	unstructured.RemoveNestedField(bare.Object, path...)
	return toObject(bare)
}

// creating is asCreate for an object of another kind, in the same namespace.
func (w *write) creating(kind workload.Kind, object *rules.Object) *rules.Request {
	create := asCreate(w.request, object)
	create.Target = rules.Target{Resource: kind.GroupVersion().WithResource(kind.Resource), Kind: kind.GroupVersionKind}
	create.Requested = create.Target
	return create
}

// childOf is the request by which a workload's controller would create its child, though made by
// the present user. It is nil if the workload makes nothing.
func (w *write) childOf(kind workload.Kind, object *rules.Object) (workload.Kind, *rules.Request, error) {
	child, makes := kind.Child()
	if !makes {
		return child, nil, nil
	}
	made, err := kind.Make(object.Unstructured(), child, workload.Instance{})
	if made == nil {
		return child, nil, err
	}
	made.SetNamespace(w.request.Namespace)
	parsed, err := toObject(made)
	if err != nil {
		return child, nil, err
	}
	return child, w.creating(child, parsed), nil
}

// podOf follows childOf down to the pod.
func (w *write) podOf(kind workload.Kind, object *rules.Object) (*rules.Request, error) {
	child, create, err := w.childOf(kind, object)
	if create == nil || child.Is(workload.Pod) {
		return create, err
	}
	return w.podOf(child, create.Object)
}

func toObject(object *unstructured.Unstructured) (*rules.Object, error) {
	text, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	return rules.ParseObject(string(text))
}

func root(object *rules.Object) jsondoc.Value { return (*jsondoc.Document)(object).Root() }
