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
func randomStatefulSet(g *generator, name string) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: maybeInvalid(g, name, "", "1st", "a.b", strings.Repeat("a", 63), strings.Repeat("a", 64))},
	}
	editSetSelector(g, set)
	editClaims(g, set)
	editPod(g, set)
	for range g.IntN(5) {
		editStatefulSet(g, set)
	}
	return set
}

func editStatefulSet(g *generator, set *appsv1.StatefulSet) {
	pick(g, editCounts, editPolicies, editIdentity, editSetSelector, editClaims, editPod, editPod, editPodAnnotations, editPodAnnotations)(g, set)
}

func editCounts(g *generator, set *appsv1.StatefulSet) {
	editMetadata(g, &set.ObjectMeta)
	set.Spec.Replicas = maybe(g, maybeInvalid(g, g.Int32N(4), -1))
	set.Spec.MinReadySeconds = maybeInvalid(g, g.Int32N(4), -1)
	set.Spec.RevisionHistoryLimit = maybe(g, g.Int32N(4)-1)
	set.Spec.Ordinals = maybe(g, appsv1.StatefulSetOrdinals{Start: maybeInvalid(g, g.Int32N(4), -1)})
}

func editPolicies(g *generator, set *appsv1.StatefulSet) {
	retention := func() appsv1.PersistentVolumeClaimRetentionPolicyType {
		return maybeInvalid(g, pick[appsv1.PersistentVolumeClaimRetentionPolicyType](g, "", "Retain", "Delete"), "Keep")
	}
	set.Spec.PersistentVolumeClaimRetentionPolicy = maybe(g, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: retention(), WhenScaled: retention()})
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
		Type:          maybeInvalid(g, pick[appsv1.StatefulSetUpdateStrategyType](g, "", "RollingUpdate", "OnDelete"), "Recreate"),
		RollingUpdate: maybe(g, appsv1.RollingUpdateStatefulSetStrategy{Partition: maybe(g, maybeInvalid(g, g.Int32N(9), -1))}),
	}
}

func editIdentity(g *generator, set *appsv1.StatefulSet) {
	set.Spec.ServiceName = maybeInvalid(g, pick(g, "", "db"), "db.local")
	set.Spec.PodManagementPolicy = maybeInvalid(g, pick[appsv1.PodManagementPolicyType](g, "", "OrderedReady", "Parallel"), "Serial")
}

func editSetSelector(g *generator, set *appsv1.StatefulSet) {
	byLabel := func(value string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": value}}
	}
	byExpression := func(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: operator, Values: values}}}
	}
	set.Spec.Selector = maybeInvalid(g, pick(g, byLabel("db"), byLabel("db"), byExpression("In", "db", "cache")),
		nil, &metav1.LabelSelector{}, byLabel("web"), byLabel("a b"), byExpression("In"), byExpression("Exists", "db"), byExpression("Near"), byExpression("NotIn", "a b"))
	set.Spec.Template.Labels = maybeInvalid(g, map[string]string{"app": "db"}, nil, map[string]string{"app": "cache"}, map[string]string{"app": "db", "a b": "c"})
}

func editClaims(g *generator, set *appsv1.StatefulSet) {
	type modes = []corev1.PersistentVolumeAccessMode
	storage := func(size string) corev1.ResourceList { return corev1.ResourceList{"storage": resource.MustParse(size)} }
	set.Spec.VolumeClaimTemplates = make([]corev1.PersistentVolumeClaim, g.IntN(3))
	for i := range set.Spec.VolumeClaimTemplates {
		claim := &set.Spec.VolumeClaimTemplates[i]
		claim.Name = maybeInvalid(g, fmt.Sprint("data", i), "", "Data", "data0", "scratch")
		claim.Spec = corev1.PersistentVolumeClaimSpec{
			AccessModes: maybeInvalid(g, pick(g, modes{"ReadWriteOnce"}, modes{"ReadWriteOncePod"}, modes{"ReadOnlyMany", "ReadWriteMany"}),
				nil, modes{"Read"}, modes{"ReadWriteOncePod", "ReadWriteOnce"}, modes{"ReadWriteOncePod", "Read"}, modes{"ReadWriteOncePod", "ReadWriteOncePod"}),
			Resources:        corev1.VolumeResourceRequirements{Requests: maybeInvalid(g, storage("1Gi"), nil, storage("0"), storage("-1"))},
			StorageClassName: maybe(g, maybeInvalid(g, pick(g, "", "fast.ssd"), "Fast")),
			VolumeMode:       maybe(g, maybeInvalid(g, pick[corev1.PersistentVolumeMode](g, "Filesystem", "Block"), "Raw", "")),
		}
	}
}

func editPod(g *generator, set *appsv1.StatefulSet) {
	container := func(name string) corev1.Container {
		made := corev1.Container{Name: name, Image: maybeInvalid(g, pick(g, "db:1", "db:2"), "")}
		switch g.IntN(6) {
		case 0, 1:
			made.VolumeMounts = []corev1.VolumeMount{{Name: maybeInvalid(g, pick(g, "scratch", "disk", "data0"), "missing", "Data"), MountPath: "/data"}}
		case 2:
			made.VolumeDevices = []corev1.VolumeDevice{{Name: maybeInvalid(g, pick(g, "disk", "data0"), "scratch", "missing"), DevicePath: "/dev/data"}}
		}
		return made
	}
	set.Spec.Template.Spec = corev1.PodSpec{
		Containers:            maybeInvalid(g, []corev1.Container{container("db"), container("log")}[:1+g.IntN(2)], nil),
		InitContainers:        pick(g, nil, []corev1.Container{container("init")}),
		RestartPolicy:         maybeInvalid(g, pick[corev1.RestartPolicy](g, "", "Always"), "Never", "OnFailure"),
		ActiveDeadlineSeconds: maybeInvalid(g, nil, new(int64(60))),
		NodeName:              pick(g, "", "node-1"),
		Volumes: []corev1.Volume{
			{Name: "scratch"},
			{Name: "disk", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "disk"}}},
		},
	}
}

func editPodAnnotations(g *generator, set *appsv1.StatefulSet) {
	seccomp := pick(g, "runtime/default", "docker/default", "unconfined", "localhost/a/b", "localhost/", "localhost//a", "localhost/a/../b", "localhost/a..b", "", "other")
	toleration := fmt.Sprintf(`[{"key": %q, "operator": %q, "value": %q, "effect": %q, "tolerationSeconds": %s}]`,
		pick(g, "a", "a", "", "a b"), pick(g, "", "Equal", "Exists", "Gt"), pick(g, "", "", "v", "v w"), pick(g, "", "NoSchedule", "NoExecute", "Never"), pick(g, "null", "null", "5"))
	set.Spec.Template.Annotations = pick(g,
		nil,
		map[string]string{maybeInvalid(g, "note", "a b"): "text"},
		map[string]string{corev1.MirrorPodAnnotationKey: ""},
		map[string]string{corev1.PodDeletionCost: pick(g, "0", "-5", "-05", "7", "07", "+7", "", "2147483648", "x")},
		map[string]string{pick(g, corev1.SeccompPodAnnotationKey, corev1.SeccompContainerAnnotationKeyPrefix+"other"): seccomp},
		map[string]string{corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix + pick(g, "db", "db", "init", "other"): pick(g, "", "runtime/default", "unconfined", "localhost/a", "other")},
		map[string]string{corev1.TolerationsAnnotationKey: pick(g, toleration, toleration, toleration, "", "null", "{}", `[{"KEY": "a b"}]`)},
	)
}

func editStatefulSetStatus(g *generator, set *appsv1.StatefulSet) {
	count := func() int32 { return maybeInvalid(g, 1+g.Int32N(2), -1, 0, 4) }
	set.Status = appsv1.StatefulSetStatus{
		Replicas: maybeInvalid(g, int32(3), -1, 1), ReadyReplicas: count(), CurrentReplicas: count(), UpdatedReplicas: count(), AvailableReplicas: count(),
		ObservedGeneration: int64(count()), CollisionCount: maybe(g, count()),
	}
}
