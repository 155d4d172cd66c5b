package policy

import (
	"errors"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// emptyPod has the type that a template lacks. It always parses.
var emptyPod, _ = jsondoc.Parse(`{"apiVersion": "v1", "kind": "Pod", "metadata": {}}`)

func documentOf(object *rules.Object) *jsondoc.Document { return (*jsondoc.Document)(object) }

// templateRequest shows a MutatingPolicy a controller's template as a Pod, so that all its expressions and patches fit.
func templateRequest(request *rules.Request, controller workload.Kind) (*rules.Request, error) {
	pod, podErr := podOf(request.Object, controller)
	old, oldErr := podOf(request.OldObject, controller)
	view := request.WithObject(pod)
	view.OldObject = old
	view.Target = rules.Target{Resource: workload.Pod.GroupResource().WithVersion(workload.Pod.Version), Kind: workload.Pod.GroupVersionKind}
	view.Requested = view.Target
	return view, errors.Join(podErr, oldErr)
}

// podOf has the controller's name and namespace, which is what Kyverno's expressions read there too.
func podOf(object *rules.Object, controller workload.Kind) (*rules.Object, error) {
	if object == nil {
		return nil, nil
	}
	whole, pod := documentOf(object).Root(), jsondoc.NewDraft(emptyPod.Root())
	template := controller.Pod(whole)
	if template.Kind() != jsondoc.Object {
		return nil, errors.New("the object has no pod template")
	}
	for _, member := range template.Member("metadata").Children() {
		pod.Get("metadata", member.Key()).Set(member)
	}
	for _, key := range []string{"name", "generateName", "namespace"} {
		if value := whole.Get("metadata", key); value.IsSet() {
			pod.Get("metadata", key).Set(value)
		}
	}
	pod.Member("spec").Set(template.Member("spec"))
	// It is parsed anew, so that the template does not count against what mutations may add.
	value, err := pod.Snapshot()
	if err != nil {
		return nil, err
	}
	return rules.ParseObject(string(value.AppendJSON(nil)))
}

// withTemplate makes in a controller's template the changes that were made to its podOf.
func withTemplate(object *rules.Object, controller workload.Kind, pod, mutated *rules.Object) (*rules.Object, error) {
	before, after := documentOf(pod).Root(), documentOf(mutated).Root()
	draft := jsondoc.NewDraft(documentOf(object).Root())
	template := draft.Get(controller.Template...)
	template.Member("spec").Set(after.Member("spec"))
	for _, metadata := range []jsondoc.Value{before.Member("metadata"), after.Member("metadata")} {
		for _, member := range metadata.Children() {
			value := after.Get("metadata", member.Key())
			if value.Equal(before.Get("metadata", member.Key())) {
				continue
			}
			if template.Member("metadata").Kind() != jsondoc.Object {
				template.Member("metadata").Set(emptyPod.Root().Member("metadata"))
			}
			template.Get("metadata", member.Key()).Set(value)
		}
	}
	edited, err := documentOf(object).With(draft)
	return (*rules.Object)(edited), err
}

// followsItsController is true of a ReplicaSet whose template must stay as it is: a Deployment that finds none
// with its own template makes another, without end.
func followsItsController(object *rules.Object, kind workload.Kind) bool {
	for _, owner := range object.Get("metadata", "ownerReferences").Items() {
		if controls, _ := owner.Get("controller").Bool(); controls {
			return kind.Is(workload.ReplicaSet)
		}
	}
	return false
}
