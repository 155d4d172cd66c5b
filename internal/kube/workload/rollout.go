package workload

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// ReplacesPods reports whether an update makes the kind's controller replace pods: it changes a template
// that rolls out, or lets a rollout that was held back go on. A custom kind is taken to roll out.
func (k Kind) ReplacesPods(old, updated jsondoc.Value) bool {
	if k.movesPods(old, updated) {
		return min(replicas(old), replicas(updated)) > 0
	}
	before, after := k.rollsOutFrom(old), k.rollsOutFrom(updated)
	if after >= min(replicas(old), replicas(updated)) {
		return false
	}
	return !k.SameTemplate(old, updated) || after < before && !k.isRolledOut(old)
}

// movesPods finds the updates that replace pods whatever the template and the strategy: new ordinals
// for a StatefulSet, and the restart of an Argo Rollout.
func (k Kind) movesPods(old, updated jsondoc.Value) bool {
	if k.Is(StatefulSet) {
		return old.Get("spec", "ordinals", "start").Int() != updated.Get("spec", "ordinals", "start").Int()
	}
	restart := updated.Get("spec", "restartAt")
	return restart.IsSet() && !restart.Equal(old.Get("spec", "restartAt"))
}

// never is past any number of replicas.
const never = 1 << 32

// rollsOutFrom returns how many pods a new template leaves alone.
func (k Kind) rollsOutFrom(object jsondoc.Value) int64 {
	strategy := object.Get("spec", "updateStrategy")
	switch {
	case k.IsCustom(), k.Is(Deployment):
		if object.Get("spec", "paused").Bool() {
			return never
		}
		return 0
	case k.Is(StatefulSet), k.Is(DaemonSet):
		if strategy.Member("type").Text() == string(appsv1.OnDeleteStatefulSetStrategyType) {
			return never
		}
		return strategy.Get("rollingUpdate", "partition").Int()
	default:
		return never
	}
}

// replicas is 1 where there is no such field, as in a DaemonSet.
func replicas(object jsondoc.Value) int64 {
	if count := object.Get("spec", "replicas"); count.IsSet() {
		return count.Int()
	}
	return 1
}

// isRolledOut reports whether the status shows that every pod has the present template.
func (k Kind) isRolledOut(object jsondoc.Value) bool {
	status, all, updated := object.Member("status"), "replicas", "updatedReplicas"
	if k.Is(DaemonSet) {
		all, updated = "currentNumberScheduled", "updatedNumberScheduled"
	}
	observed := status.Member("observedGeneration")
	return observed.IsSet() && observed.Int() >= object.Get("metadata", "generation").Int() && status.Member(updated).Int() >= status.Member(all).Int()
}
