package statefulset

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

// current is the profile of Kubernetes 1.34.
type current struct{}

func (current) subresources() []string { return []string{"statefulsets/status", "statefulsets/scale"} }

func (current) checkCreate(set *appsv1.StatefulSet) field.ErrorList {
	spec := &set.Spec
	errs := slices.Concat(native.CheckCreate(&set.ObjectMeta, apivalidation.NameIsDNSLabel), checkSpec(spec), checkPod(spec), checkClaimTemplates(spec))
	if name := spec.ServiceName; name != "" {
		errs = append(errs, native.Invalid(specPath("serviceName"), name, validation.IsDNS1123Label(name))...)
	}
	return errs
}

func (current) checkUpdate(spec, old *appsv1.StatefulSetSpec) field.ErrorList {
	errs := slices.Concat(checkSpec(spec), checkImmutables(spec, old))
	// A set stored under laxer rules must stay editable.
	if len(checkSpec(old))+len(checkPod(old)) == 0 {
		errs = append(errs, checkPod(spec)...)
	}
	return errs
}

func (current) checkStatus(status, old *appsv1.StatefulSetStatus) field.ErrorList {
	path := field.NewPath("status")
	errs := slices.Concat(
		checkNotNegative(path.Child("replicas"), &status.Replicas),
		checkNotNegative(path.Child("observedGeneration"), &status.ObservedGeneration),
		checkNotNegative(path.Child("collisionCount"), status.CollisionCount),
	)
	for name, count := range map[string]int32{
		"readyReplicas": status.ReadyReplicas, "currentReplicas": status.CurrentReplicas,
		"updatedReplicas": status.UpdatedReplicas, "availableReplicas": status.AvailableReplicas,
	} {
		errs = append(errs, checkNotNegative(path.Child(name), &count)...)
		if count > status.Replicas {
			errs = append(errs, field.Invalid(path.Child(name), count, "may not exceed status.replicas"))
		}
	}
	if status.AvailableReplicas > status.ReadyReplicas {
		errs = append(errs, field.Invalid(path.Child("availableReplicas"), status.AvailableReplicas, "may not exceed status.readyReplicas"))
	}
	if now, before := status.CollisionCount, old.CollisionCount; before != nil && (now == nil || *now < *before) {
		errs = append(errs, field.Invalid(path.Child("collisionCount"), now, "may not be lowered or removed"))
	}
	return errs
}

// checkSpec runs the checks that every create and update gets.
func checkSpec(spec *appsv1.StatefulSetSpec) field.ErrorList {
	retention, retentionPath := spec.PersistentVolumeClaimRetentionPolicy, specPath("persistentVolumeClaimRetentionPolicy")
	retentions := []appsv1.PersistentVolumeClaimRetentionPolicyType{
		appsv1.RetainPersistentVolumeClaimRetentionPolicyType, appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
	}
	errs := slices.Concat(
		checkNotNegative(specPath("replicas"), spec.Replicas),
		checkNotNegative(specPath("minReadySeconds"), &spec.MinReadySeconds),
		checkStrategy(spec.UpdateStrategy),
		choice.Check(retentionPath.Child("whenDeleted"), retention.WhenDeleted, retentions...),
		choice.Check(retentionPath.Child("whenScaled"), retention.WhenScaled, retentions...),
		checkTemplate(spec, checkAnnotation),
	)
	if spec.Ordinals != nil {
		errs = append(errs, checkNotNegative(specPath("ordinals", "start"), &spec.Ordinals.Start)...)
	}
	if policy := spec.PodManagementPolicy; policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		errs = append(errs, field.Invalid(specPath("podManagementPolicy"), string(policy), "must be OrderedReady or Parallel"))
	}
	if spec.Template.Spec.ActiveDeadlineSeconds != nil {
		errs = append(errs, field.Forbidden(podPath("activeDeadlineSeconds"), "a StatefulSet's pods may not have a deadline"))
	}
	return errs
}

func checkStrategy(strategy appsv1.StatefulSetUpdateStrategy) field.ErrorList {
	switch path, onDelete := specPath("updateStrategy"), strategy.Type == appsv1.OnDeleteStatefulSetStrategyType; {
	case !onDelete && strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType:
		return field.ErrorList{field.Invalid(path, string(strategy.Type), "type must be RollingUpdate or OnDelete")}
	case strategy.RollingUpdate == nil:
		return nil
	case onDelete:
		return field.ErrorList{field.Invalid(path.Child("rollingUpdate"), field.OmitValueType{}, "may be set only when type is RollingUpdate")}
	default:
		return checkNotNegative(path.Child("rollingUpdate", "partition"), strategy.RollingUpdate.Partition)
	}
}

func checkImmutables(spec, old *appsv1.StatefulSetSpec) field.ErrorList {
	var changed []string
	note := func(name string, same bool) {
		if !same {
			changed = append(changed, name)
		}
	}
	note("selector", equality.Semantic.DeepEqual(spec.Selector, old.Selector))
	note("serviceName", spec.ServiceName == old.ServiceName)
	note("podManagementPolicy", spec.PodManagementPolicy == old.PodManagementPolicy)
	note("volumeClaimTemplates", equality.Semantic.DeepEqual(spec.VolumeClaimTemplates, old.VolumeClaimTemplates))
	if changed == nil {
		return nil
	}
	return field.ErrorList{field.Forbidden(field.NewPath("spec"), "updates to statefulset spec for fields other than replicas, ordinals, template, "+
		"updateStrategy, revisionHistoryLimit, persistentVolumeClaimRetentionPolicy and minReadySeconds are forbidden; this one changes "+
		strings.Join(changed, ", "))}
}

func checkNotNegative[T int32 | int64](path *field.Path, number *T) field.ErrorList {
	if number == nil {
		return nil
	}
	return apivalidation.ValidateNonnegativeField(int64(*number), path)
}

func specPath(name string, more ...string) *field.Path {
	return field.NewPath("spec").Child(name, more...)
}

func podPath(name string) *field.Path { return specPath("template", "spec", name) }
