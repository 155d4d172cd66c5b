package workload

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
)

// controller is the part of kube-controller-manager that looks after one kind.
type controller struct {
	serviceAccount string
	makes          Kind
}

var controllers = map[schema.GroupKind]controller{
	ReplicationController.GroupKind(): {"replication-controller", Pod},
	DaemonSet.GroupKind():             {"daemon-set-controller", Pod},
	Deployment.GroupKind():            {"deployment-controller", ReplicaSet},
	ReplicaSet.GroupKind():            {"replicaset-controller", Pod},
	StatefulSet.GroupKind():           {"statefulset-controller", Pod},
	Job.GroupKind():                   {"job-controller", Pod},
	CronJob.GroupKind():               {"cronjob-controller", Job},
}

var garbageCollector = controller{serviceAccount: "generic-garbage-collector"}

// Child returns what the kind's controller makes. A custom kind is taken to make pods.
func (k Kind) Child() (Kind, bool) {
	if k.IsCustom() {
		return Pod, true
	}
	found, has := controllers[k.GroupKind()]
	return found.makes, has
}

// Controller returns the user as which the kind's controller writes, out of the users that count as
// controllers: its own ServiceAccount, or else the first of them.
func (k Kind) Controller(users []string) string {
	if own := controllers[k.GroupKind()].user(); len(users) == 0 || slices.Contains(users, own) {
		return own
	}
	return users[0]
}

func (c controller) user() string {
	return serviceaccount.MakeUsername("kube-system", c.serviceAccount)
}

// KubeControllerManager stands, among the names of controllers, for the users as which kube-controller-manager
// makes pods, ReplicaSets and Jobs and lets go of them, without and with --use-service-account-credentials.
const KubeControllerManager = "kube-controller-manager"

// ControllerUsers spells out a list of controllers. An empty one is KubeControllerManager.
func ControllerUsers(names []string) []string {
	if len(names) > 0 && !slices.Contains(names, KubeControllerManager) {
		return names
	}
	own := []string{garbageCollector.user()}
	for each := range maps.Values(controllers) {
		own = append(own, each.user())
	}
	slices.Sort(own)
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == KubeControllerManager })
	return slices.Concat([]string{user.KubeControllerManager}, own, others)
}

// Writer is Controller, except that a custom kind's controller is none of Kubernetes' own: it is the first
// other one of the users, or "" if there is none.
func (k Kind) Writer(users []string) string {
	if !k.IsCustom() {
		return k.Controller(users)
	}
	kubernetes := ControllerUsers(nil)
	if other := slices.IndexFunc(users, func(user string) bool { return !slices.Contains(kubernetes, user) }); other >= 0 {
		return users[other]
	}
	return ""
}
