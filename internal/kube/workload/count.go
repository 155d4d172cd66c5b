package workload

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Replicas returns how many pods a defaulted workload wants at once. For a DaemonSet, see NodesOf.
func (k Kind) Replicas(workload *unstructured.Unstructured) int64 {
	switch {
	case k.Is(CronJob) && isTrue(workload.Object, "spec", "suspend"):
		return 0
	case k.Is(CronJob):
		return parallelism(workload.Object, "spec", "jobTemplate", "spec")
	case k.Is(Job):
		return parallelism(workload.Object, "spec")
	default:
		replicas, given := number(workload.Object, "spec", "replicas")
		if !given {
			return 1 // Only a custom kind can lack the field.
		}
		return max(0, replicas)
	}
}

func parallelism(object fields, specPath ...string) int64 {
	value, _, _ := unstructured.NestedFieldNoCopy(object, specPath...)
	spec, _ := value.(map[string]any)
	if isTrue(spec, "suspend") {
		return 0
	}
	count, given := number(spec, "parallelism")
	if !given {
		count = 1
	}
	if completions, given := number(spec, "completions"); given {
		count = min(count, completions)
	}
	return max(0, count)
}
