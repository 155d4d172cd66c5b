package differential

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// randomStatefulSet varies only the parts of the pod that the module claims to check.
func randomStatefulSet(d *dice, name string) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: spoil(d, name, "", "1st", "a.b", strings.Repeat("a", 63), strings.Repeat("a", 64))},
	}
	editSetSelector(d, set)
	editClaims(d, set)
	editPod(d, set)
	for range d.IntN(5) {
		editStatefulSet(d, set)
	}
	return set
}

func editStatefulSet(d *dice, set *appsv1.StatefulSet) {
	pick(d, editCounts, editPolicies, editIdentity, editSetSelector, editClaims, editPod, editPod, editPodAnnotations, editPodAnnotations)(d, set)
}

func editCounts(d *dice, set *appsv1.StatefulSet) {
	editMetadata(d, &set.ObjectMeta)
	set.Spec.Replicas = maybe(d, spoil(d, d.Int32N(4), -1))
	set.Spec.MinReadySeconds = spoil(d, d.Int32N(4), -1)
	set.Spec.RevisionHistoryLimit = maybe(d, d.Int32N(4)-1)
	set.Spec.Ordinals = maybe(d, appsv1.StatefulSetOrdinals{Start: spoil(d, d.Int32N(4), -1)})
}

func editPolicies(d *dice, set *appsv1.StatefulSet) {
	retention := func() appsv1.PersistentVolumeClaimRetentionPolicyType {
		return spoil(d, pick[appsv1.PersistentVolumeClaimRetentionPolicyType](d, "", "Retain", "Delete"), "Keep")
	}
	set.Spec.PersistentVolumeClaimRetentionPolicy = maybe(d, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: retention(), WhenScaled: retention()})
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
		Type:          spoil(d, pick[appsv1.StatefulSetUpdateStrategyType](d, "", "RollingUpdate", "OnDelete"), "Recreate"),
		RollingUpdate: maybe(d, appsv1.RollingUpdateStatefulSetStrategy{Partition: maybe(d, spoil(d, d.Int32N(9), -1))}),
	}
}

func editIdentity(d *dice, set *appsv1.StatefulSet) {
	set.Spec.ServiceName = spoil(d, pick(d, "", "db"), "db.local")
	set.Spec.PodManagementPolicy = spoil(d, pick[appsv1.PodManagementPolicyType](d, "", "OrderedReady", "Parallel"), "Serial")
}

func editSetSelector(d *dice, set *appsv1.StatefulSet) {
	byLabel := func(value string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": value}}
	}
	byExpression := func(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: operator, Values: values}}}
	}
	set.Spec.Selector = spoil(d, pick(d, byLabel("db"), byLabel("db"), byExpression("In", "db", "cache")),
		nil, &metav1.LabelSelector{}, byLabel("web"), byLabel("a b"), byExpression("In"), byExpression("Exists", "db"), byExpression("Near"), byExpression("NotIn", "a b"))
	set.Spec.Template.Labels = spoil(d, map[string]string{"app": "db"}, nil, map[string]string{"app": "cache"}, map[string]string{"app": "db", "a b": "c"})
}

func editClaims(d *dice, set *appsv1.StatefulSet) {
	type modes = []corev1.PersistentVolumeAccessMode
	storage := func(size string) corev1.ResourceList { return corev1.ResourceList{"storage": resource.MustParse(size)} }
	set.Spec.VolumeClaimTemplates = make([]corev1.PersistentVolumeClaim, d.IntN(3))
	for i := range set.Spec.VolumeClaimTemplates {
		claim := &set.Spec.VolumeClaimTemplates[i]
		claim.Name = spoil(d, fmt.Sprint("data", i), "", "Data", "data0", "scratch")
		claim.Spec = corev1.PersistentVolumeClaimSpec{
			AccessModes: spoil(d, pick(d, modes{"ReadWriteOnce"}, modes{"ReadWriteOncePod"}, modes{"ReadOnlyMany", "ReadWriteMany"}),
				nil, modes{"Read"}, modes{"ReadWriteOncePod", "ReadWriteOnce"}, modes{"ReadWriteOncePod", "Read"}, modes{"ReadWriteOncePod", "ReadWriteOncePod"}),
			Resources:        corev1.VolumeResourceRequirements{Requests: spoil(d, storage("1Gi"), nil, storage("0"), storage("-1"))},
			StorageClassName: maybe(d, spoil(d, pick(d, "", "fast.ssd"), "Fast")),
			VolumeMode:       maybe(d, spoil(d, pick[corev1.PersistentVolumeMode](d, "Filesystem", "Block"), "Raw", "")),
		}
	}
}

func editPod(d *dice, set *appsv1.StatefulSet) {
	container := func(name string) corev1.Container {
		made := corev1.Container{Name: name, Image: spoil(d, pick(d, "db:1", "db:2"), "")}
		switch d.IntN(6) {
		case 0, 1:
			made.VolumeMounts = []corev1.VolumeMount{{Name: spoil(d, pick(d, "scratch", "disk", "data0"), "missing", "Data"), MountPath: "/data"}}
		case 2:
			made.VolumeDevices = []corev1.VolumeDevice{{Name: spoil(d, pick(d, "disk", "data0"), "scratch", "missing"), DevicePath: "/dev/data"}}
		}
		return made
	}
	set.Spec.Template.Spec = corev1.PodSpec{
		Containers:            spoil(d, []corev1.Container{container("db"), container("log")}[:1+d.IntN(2)], nil),
		InitContainers:        pick(d, nil, []corev1.Container{container("init")}),
		RestartPolicy:         spoil(d, pick[corev1.RestartPolicy](d, "", "Always"), "Never", "OnFailure"),
		ActiveDeadlineSeconds: spoil(d, nil, new(int64(60))),
		NodeName:              pick(d, "", "node-1"),
		Volumes: []corev1.Volume{
			{Name: "scratch"},
			{Name: "disk", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "disk"}}},
		},
	}
}

func editPodAnnotations(d *dice, set *appsv1.StatefulSet) {
	seccomp := pick(d, "runtime/default", "docker/default", "unconfined", "localhost/a/b", "localhost/", "localhost//a", "localhost/a/../b", "localhost/a..b", "", "other")
	toleration := fmt.Sprintf(`[{"key": %q, "operator": %q, "value": %q, "effect": %q, "tolerationSeconds": %s}]`,
		pick(d, "a", "a", "", "a b"), pick(d, "", "Equal", "Exists", "Gt"), pick(d, "", "", "v", "v w"), pick(d, "", "NoSchedule", "NoExecute", "Never"), pick(d, "null", "null", "5"))
	set.Spec.Template.Annotations = pick(d,
		nil,
		map[string]string{spoil(d, "note", "a b"): "text"},
		map[string]string{corev1.MirrorPodAnnotationKey: ""},
		map[string]string{corev1.PodDeletionCost: pick(d, "0", "-5", "-05", "7", "07", "+7", "", "2147483648", "x")},
		map[string]string{pick(d, corev1.SeccompPodAnnotationKey, corev1.SeccompContainerAnnotationKeyPrefix+"other"): seccomp},
		map[string]string{corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix + pick(d, "db", "db", "init", "other"): pick(d, "", "runtime/default", "unconfined", "localhost/a", "other")},
		map[string]string{corev1.TolerationsAnnotationKey: pick(d, toleration, toleration, toleration, "", "null", "{}", `[{"KEY": "a b"}]`)},
	)
}

func editStatefulSetStatus(d *dice, set *appsv1.StatefulSet) {
	count := func() int32 { return spoil(d, 1+d.Int32N(2), -1, 0, 4) }
	set.Status = appsv1.StatefulSetStatus{
		Replicas: spoil(d, int32(3), -1, 1), ReadyReplicas: count(), CurrentReplicas: count(), UpdatedReplicas: count(), AvailableReplicas: count(),
		ObservedGeneration: int64(count()), CollisionCount: maybe(d, count()),
	}
}
