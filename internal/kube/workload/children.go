package workload

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
)

// Instance is what a controller and the cluster choose for one child. What is left out is made up, the same each time.
type Instance struct {
	// Name is the child's. It also gives the ordinal of a StatefulSet's pod.
	Name string
	// Hash stands for the template, as in the labels pod-template-hash and controller-revision-hash.
	Hash string
	// Index counts an owner's children from 0. For an Indexed Job it is the completion index.
	Index int64
	// Node is where a DaemonSet's pod is to run.
	Node string
	// ServiceAccount is the pod's. Without it, the account is taken to set nothing.
	ServiceAccount *corev1.ServiceAccount
	// TokenVolume is the name of the volume for its token.
	TokenVolume string
	// PriorityClass is the one that the pod names, or else the cluster's default.
	PriorityClass *schedulingv1.PriorityClass
}

const (
	madeUpHash = "7c5ddbdf54"
	madeUpNode = "node"
)

// Make returns the child that the controller of an owner of this kind would create, as webhooks are sent it: with
// the API server's defaults, and what its admission plugins add. It has a name even if the controller only sets
// generateName. Make gives nil if the owner has no template. The owner is not changed.
func (k Kind) Make(owner *unstructured.Unstructured, child Kind, instance Instance) (*unstructured.Unstructured, error) {
	template, _, _ := unstructured.NestedMap(owner.Object, k.Template...) // One that is no map is none.
	if template == nil {
		return nil, nil
	}
	instance.Hash = cmp.Or(instance.Hash, madeUpHash)
	var made *unstructured.Unstructured
	switch {
	case child.Is(Pod):
		made = k.makePod(owner, template, instance)
	case k.Is(CronJob):
		made = scheduledJob(owner)
	case child.Is(ReplicaSet):
		made = replicaSet(owner, template, instance.Hash)
	default:
		// Of a custom controller, nothing is known but that it hands the template on.
		if made = fromTemplate(template); len(child.Template) > 0 {
			pod := made.Object
			made = &unstructured.Unstructured{Object: fields{}}
			set(made.Object, pod, child.Template...)
		}
		made.SetGenerateName(owner.GetName() + "-")
	}
	made.SetGroupVersionKind(child.GroupVersionKind)
	made.SetNamespace(owner.GetNamespace())
	prefix := made.GetGenerateName()
	made.SetName(cmp.Or(instance.Name, made.GetName(), fmt.Sprintf("%s%05x", truncate(prefix, names.MaxGeneratedNameLength), instance.Index)))
	made.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, k.GroupVersionKind)})
	if err := defaults.Apply(made.Object); err != nil {
		return nil, fmt.Errorf("making a %s: %w", child.Kind, err)
	}
	return made, nil
}

func (k Kind) makePod(owner *unstructured.Unstructured, template fields, instance Instance) *unstructured.Unstructured {
	pod := fromTemplate(template)
	pod.SetFinalizers((&unstructured.Unstructured{Object: template}).GetFinalizers())
	pod.SetGenerateName(owner.GetName() + "-")
	spec, isMap := pod.Object["spec"].(map[string]any)
	if !isMap {
		return pod // Defaulting names the mistake.
	}
	switch {
	case k.Is(StatefulSet):
		addIdentity(pod, spec, owner, instance)
	case k.Is(DaemonSet):
		bindToNode(pod, spec, owner, instance)
	case k.Is(Job):
		trackForJob(pod, spec, owner, instance.Index)
	}
	Admit(spec, instance)
	return pod
}

// fromTemplate copies only the metadata that every controller does.
func fromTemplate(template fields) *unstructured.Unstructured {
	source, made := &unstructured.Unstructured{Object: template}, &unstructured.Unstructured{Object: fields{"spec": template["spec"]}}
	if template["spec"] == nil {
		made.Object["spec"] = fields{}
	}
	made.SetLabels(source.GetLabels())
	made.SetAnnotations(source.GetAnnotations())
	return made
}
