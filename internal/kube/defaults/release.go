package defaults

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

const maxUnavailableSince kinds.Release = 37

// defaultByRelease holds what differs between releases, each with its default feature gates.
func defaultByRelease(release kinds.Release, object runtime.Object) {
	switch o := object.(type) {
	case *corev1.Pod:
		if podResourcesSince <= release && release < latePodResourcesSince {
			defaultPodResources(release, o)
		}
	case *appsv1.StatefulSet:
		strategy := o.Spec.UpdateStrategy
		if release >= maxUnavailableSince && strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
			ifNil(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		}
	}
}
