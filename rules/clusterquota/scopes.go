package clusterquota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

type scopeTerm = corev1.ScopedResourceSelectorRequirement

// inScopes reports whether the object matches every scope of the quota.
func (c consumer) inScopes(quota corev1.ResourceQuotaSpec) bool {
	return !slices.ContainsFunc(quotaapi.ScopeTerms(quota), func(term scopeTerm) bool {
		return !podMatches(c.pod, term) && !volumeClaimMatches(c.volume, term)
	})
}

func podMatches(pod *corev1.Pod, term scopeTerm) bool {
	if pod == nil {
		return false
	}
	switch term.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return isBestEffort(pod)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !isBestEffort(pod)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return hasCrossNamespaceAffinity(pod.Spec.Affinity)
	case corev1.ResourceQuotaScopePriorityClass:
		return classMatches(pod.Spec.PriorityClassName, term)
	default:
		return false
	}
}

func volumeClaimMatches(claim *corev1.PersistentVolumeClaim, term scopeTerm) bool {
	if claim == nil || term.ScopeName != corev1.ResourceQuotaScopeVolumeAttributesClass {
		return false
	}
	named := []*string{claim.Spec.VolumeAttributesClassName, claim.Status.CurrentVolumeAttributesClassName}
	if modifying := claim.Status.ModifyVolumeStatus; modifying != nil {
		named = append(named, &modifying.TargetVolumeAttributesClassName)
	}
	if named = slices.DeleteFunc(named, func(class *string) bool { return class == nil || *class == "" }); len(named) == 0 {
		return classMatches("", term)
	}
	return slices.ContainsFunc(named, func(class *string) bool { return classMatches(*class, term) })
}

// classMatches takes "" as no class.
func classMatches(class string, term scopeTerm) bool {
	listed := class != "" && slices.Contains(term.Values, class)
	switch term.Operator {
	case corev1.ScopeSelectorOpIn:
		return listed
	case corev1.ScopeSelectorOpNotIn:
		return !listed
	case corev1.ScopeSelectorOpExists:
		return class != ""
	default:
		return term.Operator == corev1.ScopeSelectorOpDoesNotExist && class == ""
	}
}

func isBestEffort(pod *corev1.Pod) bool {
	if pod.Status.QOSClass != "" {
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	}
	if pod.Spec.Resources != nil {
		return !asksForCompute(*pod.Spec.Resources)
	}
	return !slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(container corev1.Container) bool {
		return asksForCompute(container.Resources)
	})
}

func asksForCompute(resources corev1.ResourceRequirements) bool {
	return slices.ContainsFunc([]corev1.ResourceList{resources.Requests, resources.Limits}, func(list corev1.ResourceList) bool {
		return list.Cpu().Sign() > 0 || list.Memory().Sign() > 0
	})
}

func hasCrossNamespaceAffinity(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	crosses := func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	}
	return slices.ContainsFunc([]*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)}, func(terms *corev1.PodAffinity) bool {
		return terms != nil && (slices.ContainsFunc(terms.RequiredDuringSchedulingIgnoredDuringExecution, crosses) ||
			slices.ContainsFunc(terms.PreferredDuringSchedulingIgnoredDuringExecution, func(weighted corev1.WeightedPodAffinityTerm) bool {
				return crosses(weighted.PodAffinityTerm)
			}))
	})
}
