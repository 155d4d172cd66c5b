package cel

import (
	"cmp"
	"context"
	"errors"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/podspec"
)

const noPodReason = "the object has no pod template"

// mutate applies the mutations in order. Each sees the last one's output, and computes the variables anew.
func (p *program) mutate(ctx context.Context, request *rules.Request, object *unstructured.Unstructured) (rules.Result, error) {
	if why := p.whyNotMutable(request); why != "" {
		return rules.Result{Skipped: why}, nil
	}
	for _, mutation := range p.mutations {
		var mutated *rules.Object
		var err error
		accessErr := celenv.WithAccess(request, func(access *celenv.Access) {
			var e *evaluation
			if e, err = p.start(ctx, request, access); err == nil {
				if mutated, err = e.apply(ctx, mutation); err != nil {
					err = errors.New(e.explainFailure(mutation.Expression, err))
				}
			}
		})
		if err := cmp.Or(accessErr, err); err != nil {
			return rules.Result{}, err
		}
		request = request.WithObject(mutated)
	}
	object.Object = request.Object.Unstructured().Object
	return rules.Result{}, nil
}

func (p *program) whyNotMutable(request *rules.Request) string {
	workload, _ := podspec.Find(request.Target.Resource.GroupResource())
	switch {
	case request.Object == nil:
		return "there is no object to change"
	case !p.onPodSpec:
		return ""
	case !workload.Pod(request.Object).IsSet():
		return noPodReason
	case request.Operation != admissionv1.Create && (workload.Kind == "Pod" || workload.Kind == "Job"):
		// The API server would refuse the patched update, and with it every write to the object.
		return "the pod spec of an existing " + workload.Kind + " cannot change"
	case workload.Kind == "ReplicaSet" && hasController(request.Object):
		// A Deployment that finds no ReplicaSet with its own template makes another, without end.
		return "the template of a ReplicaSet must stay the same as its controller's"
	case workload.Pod(request.Object).Equal(workload.Pod(request.OldObject)):
		return "the update leaves the template alone, and changing it would restart the pods"
	default:
		return ""
	}
}

func hasController(object *rules.Object) bool {
	for _, owner := range (*jsondoc.Document)(object).Root().Get("metadata", "ownerReferences").Children() {
		if owner.Member("controller").Bool() {
			return true
		}
	}
	return false
}

// apply patches the object or, for a template, the Pod that the template describes.
func (e *evaluation) apply(ctx context.Context, mutation celenv.Mutation) (*rules.Object, error) {
	if len(e.workload.Template) == 0 {
		return mutation.Apply(ctx, e.input, e.Request, e.schemas)
	}
	template, _ := e.pod().Untyped().(map[string]any)
	pod := &unstructured.Unstructured{Object: template}
	pod.SetGroupVersionKind(podKind)
	before, err := celenv.Encode(pod.Object)
	if err != nil {
		return nil, err
	}
	target := e.Request.WithObject(before)
	target.Target.Kind = podKind
	after, err := mutation.Apply(ctx, e.input, target, e.schemas)
	if err != nil || after == before {
		return e.Request.Object, err
	}
	template = after.Unstructured().Object
	delete(template, "apiVersion")
	delete(template, "kind")
	workload := e.Request.Object.Unstructured()
	if err := unstructured.SetNestedMap(workload.Object, template, e.workload.Template...); err != nil {
		return nil, err
	}
	return celenv.Encode(workload.Object)
}
