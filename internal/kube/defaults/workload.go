package defaults

import (
	"math"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const revisionHistoryLimit = 10

func defaultWorkload(part any) {
	switch p := part.(type) {
	case *appsv1.DeploymentSpec:
		defaultDeployment(p)
	case *appsv1.StatefulSetSpec:
		defaultStatefulSet(p)
	case *appsv1.DaemonSet:
		defaultDaemonSet(p)
	case *appsv1.ReplicaSetSpec:
		ifNil(&p.Replicas, 1)
	case *corev1.ReplicationController:
		ifNil(&p.Spec.Replicas, 1)
		if template := p.Spec.Template; template != nil {
			ifEmpty(&p.Labels, template.Labels)
			ifEmpty(&p.Spec.Selector, template.Labels)
		}
	case *batchv1.Job:
		ifEmpty(&p.Labels, p.Spec.Template.Labels)
		defaultJob(&p.Spec)
	case *batchv1.PodFailurePolicyOnPodConditionsPattern:
		ifZero(&p.Status, corev1.ConditionTrue)
	case *batchv1.CronJobSpec:
		ifZero(&p.ConcurrencyPolicy, batchv1.AllowConcurrent)
		ifNil(&p.Suspend, false)
		ifNil(&p.SuccessfulJobsHistoryLimit, 3)
		ifNil(&p.FailedJobsHistoryLimit, 1)
	}
}

func ifEmpty(field *map[string]string, value map[string]string) {
	if len(*field) == 0 {
		*field = value
	}
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	ifNil(&spec.Replicas, 1)
	ifNil(&spec.RevisionHistoryLimit, revisionHistoryLimit)
	ifNil(&spec.ProgressDeadlineSeconds, 600)
	strategy := &spec.Strategy
	if ifZero(&strategy.Type, appsv1.RollingUpdateDeploymentStrategyType); strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		ifNil(&strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		ifNil(&strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		ifNil(&strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
	// Under another type, the bounds still come back as zeros.
	if strategy.RollingUpdate != nil {
		ifNil(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(0))
		ifNil(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}

func defaultStatefulSet(spec *appsv1.StatefulSetSpec) {
	ifNil(&spec.Replicas, 1)
	ifNil(&spec.RevisionHistoryLimit, revisionHistoryLimit)
	ifZero(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	// A strategy that names its type gets no rollingUpdate.
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		ifNil(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.RollingUpdate != nil {
		ifNil(&strategy.RollingUpdate.Partition, 0)
	}
	ifNil(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	ifZero(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	ifZero(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		spec.VolumeClaimTemplates[i].TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
	}
}

func defaultDaemonSet(set *appsv1.DaemonSet) {
	if !metav1.HasAnnotation(set.ObjectMeta, appsv1.DeprecatedTemplateGeneration) {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, appsv1.DeprecatedTemplateGeneration, "0")
	}
	ifNil(&set.Spec.RevisionHistoryLimit, revisionHistoryLimit)
	strategy := &set.Spec.UpdateStrategy
	if ifZero(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType); strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		ifNil(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
	}
	if strategy.RollingUpdate != nil {
		unavailable := int32(0)
		if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
			unavailable = 1
		}
		ifNil(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(unavailable))
		ifNil(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}

// defaultJob is for a Job alone: a CronJob's template does not get these.
func defaultJob(spec *batchv1.JobSpec) {
	if spec.Parallelism == nil {
		ifNil(&spec.Completions, 1)
	}
	ifNil(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		ifNil(&spec.BackoffLimit, math.MaxInt32)
	}
	ifNil(&spec.BackoffLimit, 6)
	if spec.PodFailurePolicy != nil {
		ifNil(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	ifNil(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	ifNil(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	ifNil(&spec.Suspend, false)
	ifNil(&spec.ManualSelector, false)
}
