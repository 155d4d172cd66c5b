package clusterquota

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	requestsPrefix = corev1.DefaultResourceRequestsPrefix
	limitsPrefix   = "limits."
)

func addPod(usage corev1.ResourceList, pod *corev1.Pod, now time.Time) {
	if hasFinished(pod, now) {
		return
	}
	usage[corev1.ResourcePods] = number(1)
	duringResize := podresource.PodResourcesOptions{UseStatusResources: true}
	addCompute(usage, podresource.PodRequests(pod, duringResize), podresource.PodLimits(pod, duringResize))
}

// hasFinished includes a pod that is past its grace period, so that a lost node does not hold quota for good.
func hasFinished(pod *corev1.Pod, now time.Time) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return true
	}
	deleted, grace := pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds
	return deleted != nil && grace != nil && now.After(deleted.Add(time.Duration(*grace)*time.Second))
}

func addCompute(usage, requests, limits corev1.ResourceList) {
	for name, amount := range requests {
		if isCPUOrMemory(name) || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			usage[name], usage[requestsPrefix+name] = amount, amount
		} else if quotaapi.IsExtended(name) {
			usage[requestsPrefix+name] = amount
		}
	}
	for name, amount := range limits {
		if isCPUOrMemory(name) || name == corev1.ResourceEphemeralStorage {
			usage[limitsPrefix+name] = amount
		}
	}
}

func isCPUOrMemory(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory
}

// unspecified lists the containers that leave out cpu or memory which a quota limits, as
// "limits.memory for: a,b; requests.cpu for: a".
func unspecified(pod *corev1.Pod, limited []corev1.ResourceName) string {
	if pod == nil || podresource.IsPodLevelResourcesSet(pod) {
		return ""
	}
	var gaps []string
	for _, name := range slices.Sorted(slices.Values(limited)) {
		bare, isLimit := strings.CutPrefix(strings.TrimPrefix(string(name), requestsPrefix), limitsPrefix)
		if !isCPUOrMemory(corev1.ResourceName(bare)) {
			continue
		}
		var lacking []string
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			given := container.Resources.Requests
			if isLimit {
				given = container.Resources.Limits
			}
			if _, has := given[corev1.ResourceName(bare)]; !has {
				lacking = append(lacking, container.Name)
			}
		}
		if slices.Sort(lacking); len(lacking) > 0 {
			gaps = append(gaps, string(name)+" for: "+strings.Join(slices.Compact(lacking), ","))
		}
	}
	return strings.Join(gaps, "; ")
}
