package workload

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
)

// Instance is what a controller chooses for one child. What is left out is made up, the same each time.
type Instance struct {
	// Name is the child's.
	Name string
	// Hash stands for the template, as in the labels pod-template-hash and controller-revision-hash.
	Hash string
}

const madeUpHash = "7c5ddbdf54"

// Make returns the child that the controller of an owner of this kind would create, as webhooks are
// sent it: with the API server's defaults. It gives nil if the owner has no template. The owner is not changed.
func (k Kind) Make(owner *unstructured.Unstructured, child Kind, instance Instance) (*unstructured.Unstructured, error) {
	template, _, _ := unstructured.NestedMap(owner.Object, k.Template...) // One that is no map is none.
	if template == nil {
		return nil, nil
	}
	instance.Hash = cmp.Or(instance.Hash, madeUpHash)
	var made *unstructured.Unstructured
	switch {
	case child.Is(Pod):
		made = fromTemplate(template)
		made.SetGenerateName(owner.GetName() + "-")
	case k.Is(CronJob):
		jobTemplate, _, _ := unstructured.NestedMap(owner.Object, "spec", "jobTemplate")
		made = fromTemplate(jobTemplate)
	default:
		var err error
		if made, err = replicaSet(owner, template, child, instance); err != nil {
			return nil, fmt.Errorf("making a %s: %w", child.Kind, err)
		}
	}
	made.SetGroupVersionKind(child.GroupVersionKind)
	made.SetNamespace(owner.GetNamespace())
	made.SetName(cmp.Or(instance.Name, owner.GetName()+"-"+instance.Hash))
	made.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, k.GroupVersionKind)})
	if err := defaults.Apply(made.Object); err != nil {
		return nil, fmt.Errorf("making a %s: %w", child.Kind, err)
	}
	return made, nil
}

// fromTemplate copies only the metadata that controllers do.
func fromTemplate(template map[string]any) *unstructured.Unstructured {
	source, made := &unstructured.Unstructured{Object: template}, &unstructured.Unstructured{Object: map[string]any{"spec": template["spec"]}}
	made.SetLabels(source.GetLabels())
	made.SetAnnotations(source.GetAnnotations())
	made.SetFinalizers(source.GetFinalizers())
	return made
}

func replicaSet(owner *unstructured.Unstructured, template map[string]any, child Kind, instance Instance) (*unstructured.Unstructured, error) {
	pod := &unstructured.Unstructured{Object: template}
	pod.SetLabels(labels.Merge(pod.GetLabels(), labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: instance.Hash}))
	spec := map[string]any{}
	for _, key := range []string{"replicas", "selector", "minReadySeconds"} {
		if value, found, _ := unstructured.NestedFieldCopy(owner.Object, "spec", key); found {
			spec[key] = value
		}
	}
	made := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	made.SetLabels(pod.GetLabels())
	made.SetAnnotations(owner.GetAnnotations())
	return made, unstructured.SetNestedMap(made.Object, template, child.Template...)
}
