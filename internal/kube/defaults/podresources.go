package defaults

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

// Pod-level resources come in 1.34. From 1.37 they are defaulted after mutation, to take in injected containers.
const (
	podResourcesSince     kinds.Release = 34
	latePodResourcesSince kinds.Release = 37
)

// FinishPod sets what the release defaults in a new Pod between mutation and validation.
func FinishPod(release kinds.Release, object map[string]any) error {
	spec, _ := object["spec"].(map[string]any)
	if release < latePodResourcesSince || spec["resources"] == nil {
		return nil
	}
	var pod corev1.Pod
	if err := convert(object, &pod); err != nil {
		return err
	}
	defaultPodResources(release, &pod)
	resources, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod.Spec.Resources)
	spec["resources"] = resources
	return err
}

func defaultPodResources(release kinds.Release, pod *corev1.Pod) {
	own := pod.Spec.Resources
	if own == nil || len(own.Limits)+len(own.Requests) == 0 {
		return
	}
	var options resourcehelper.PodResourcesOptions
	limits := resourcehelper.AggregateContainerLimits(pod, options)
	fill(&own.Limits, limits, func(name corev1.ResourceName) bool {
		_, requested := own.Requests[name]
		return isHugePages(name) && !requested
	})
	if len(own.Limits) == 0 && release < latePodResourcesSince {
		return
	}
	fill(&own.Requests, resourcehelper.AggregateContainerRequests(pod, options), func(name corev1.ResourceName) bool {
		return resourcehelper.IsSupportedPodLevelResource(name) && !isHugePages(name)
	})
	fill(&own.Requests, own.Limits, resourcehelper.IsSupportedPodLevelResource)
	if release < latePodResourcesSince {
		return
	}
	// A requested resource gets a limit if every container has one, and never one below the request.
	for name, request := range own.Requests {
		if request.Cmp(limits[name]) > 0 {
			limits[name] = request
		}
	}
	fill(&own.Limits, limits, func(name corev1.ResourceName) bool {
		_, requested := own.Requests[name]
		return requested && resourcehelper.IsSupportedPodLevelResource(name) &&
			!slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(container corev1.Container) bool {
				_, limited := container.Resources.Limits[name]
				return !limited
			})
	})
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
