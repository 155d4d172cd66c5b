package workload

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
)

const deploymentAnnotation = "deployment.kubernetes.io/"

// replicaSet is a Deployment's first revision, at its full size.
func replicaSet(deployment *unstructured.Unstructured, template fields, hash string) *unstructured.Unstructured {
	pod := &unstructured.Unstructured{Object: template}
	addLabels(pod, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash})
	spec := fields{"template": template}
	for _, key := range []string{"replicas", "selector", "minReadySeconds"} {
		if value, _, _ := unstructured.NestedFieldCopy(deployment.Object, "spec", key); value != nil {
			spec[key] = value
		}
	}
	set(spec, hash, "selector", "matchLabels", appsv1.DefaultDeploymentUniqueLabelKey)

	made := &unstructured.Unstructured{Object: fields{"spec": spec}}
	made.SetName(truncate(deployment.GetName(), max(0, validation.DNS1123SubdomainMaxLength-len(hash)-1)) + "-" + hash)
	made.SetLabels(pod.GetLabels())
	replicas, _ := number(spec, "replicas")
	annotations := labels.Merge(deployment.GetAnnotations(), labels.Set{
		deploymentAnnotation + "revision":         "1",
		deploymentAnnotation + "desired-replicas": strconv.FormatInt(replicas, 10),
		deploymentAnnotation + "max-replicas":     strconv.FormatInt(replicas+maxSurge(deployment, replicas), 10),
	})
	for _, kept := range []string{corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo, deploymentAnnotation + "revision-history"} {
		delete(annotations, kept)
	}
	made.SetAnnotations(annotations)
	return made
}

func maxSurge(deployment *unstructured.Unstructured, replicas int64) int64 {
	path := []string{"spec", "strategy", "rollingUpdate", "maxSurge"}
	if count, isCount := number(deployment.Object, path...); isCount {
		return count
	}
	// With no percentage, as under the strategy Recreate, there is no surge.
	count, _ := intstr.GetScaledValueFromIntOrPercent(new(intstr.FromString(text(deployment.Object, path...))), int(replicas), true)
	return int64(count)
}
