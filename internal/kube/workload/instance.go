package workload

import (
	"cmp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// InstanceOf reads back what was chosen for a child, so that Make can make it again from a template.
func InstanceOf(child jsondoc.Value) Instance {
	labels, spec := child.Get("metadata", "labels"), child.Member("spec")
	instance := Instance{
		Name: child.Get("metadata", "name").Text(),
		Hash: cmp.Or(labels.Member(appsv1.DefaultDeploymentUniqueLabelKey).Text(), labels.Member(appsv1.ControllerRevisionHashLabelKey).Text()),
		Node: spec.Get("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms").
			At(0).Member("matchFields").At(0).Member("values").At(0).Text(),
	}
	instance.Index, _ = strconv.ParseInt(child.Get("metadata", "annotations", batchv1.JobCompletionIndexAnnotation).Text(), 10, 64) // Without one, it is 0.
	for _, volume := range spec.Member("volumes").Children() {
		if name := volume.Member("name").Text(); strings.HasPrefix(name, tokenVolumePrefix) {
			instance.TokenVolume = name
		}
	}
	if name := spec.Member("priorityClassName").Text(); name != "" && spec.Member("priority").IsSet() {
		instance.PriorityClass = &schedulingv1.PriorityClass{Value: int32(spec.Member("priority").Int())}
		instance.PriorityClass.Name = name
		if policy := spec.Member("preemptionPolicy").Text(); policy != "" {
			instance.PriorityClass.PreemptionPolicy = new(corev1.PreemptionPolicy(policy))
		}
	}
	return instance
}
