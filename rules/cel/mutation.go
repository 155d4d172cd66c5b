package cel

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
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
	kind, _ := p.kinds.ByResource(request.Target.Resource.GroupResource())
	switch pod, err := podspec.Pod(kind, request.Object); {
	case request.Object == nil:
		return "there is no object to change"
	case !p.onPodSpec || err != nil:
		return ""
	case !pod.IsSet():
		return noPodReason
	case request.Operation != admissionv1.Create && (kind.Is(workload.Pod) || kind.Is(workload.Job)):
		// The API server would refuse the patched update, and with it every write to the object.
		return "the pod spec of an existing " + kind.Kind + " cannot change"
	case kind.Is(workload.ReplicaSet) && hasController(request.Object):
		// A Deployment that finds no ReplicaSet with its own template makes another, without end.
		return "the template of a ReplicaSet must stay the same as its controller's"
	case kind.SameTemplate((*jsondoc.Document)(request.Object).Root(), (*jsondoc.Document)(request.OldObject).Root()):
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
	if !e.onPodSpec || e.workload.Is(workload.Pod) {
		return mutation.Apply(ctx, e.input, e.Request, e.schemas)
	}
	object := e.Request.Object.Unstructured().Object
	found, _, _ := unstructured.NestedFieldNoCopy(object, e.workload.Template...)
	template, isMap := found.(map[string]any)
	if !isMap {
		return nil, errors.New("the pod template is no object")
	}
	pod := &unstructured.Unstructured{Object: map[string]any{}}
	pod.SetGroupVersionKind(podKind)
	copyPod(pod.Object, template)
	var extra map[string]any
	if mutation.Type == registrationv1.PatchTypeApplyConfiguration && e.workload.IsCustom() {
		extra = takeExtraFields(pod.Object)
	}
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
	copyPod(template, after.Unstructured().Object)
	if spec, isMap := template["spec"].(map[string]any); isMap {
		maps.Copy(spec, extra)
	}
	return celenv.Encode(object)
}

// copyPod copies what a Pod and a template have in common.
func copyPod(to, from map[string]any) {
	for _, key := range []string{"metadata", "spec"} {
		if value, found := from[key]; found {
			to[key] = value
		} else {
			delete(to, key)
		}
	}
}

var podSpecFields = sync.OnceValue(func() sets.Set[string] {
	names := sets.New[string]()
	for member := range reflect.TypeFor[corev1.PodSpec]().Fields() {
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		names.Insert(name)
	}
	return names
})

// takeExtraFields removes what a custom kind adds to a pod's spec, such as Knative's timeoutSeconds.
// A merge refuses any field that the Pod's schema lacks.
func takeExtraFields(pod map[string]any) map[string]any {
	spec, _ := pod["spec"].(map[string]any)
	extra := map[string]any{}
	for key, value := range spec {
		if !podSpecFields().Has(key) {
			extra[key] = value
			delete(spec, key)
		}
	}
	return extra
}
