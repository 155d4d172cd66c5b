// Package workload knows where workloads keep their pod templates, and what their controllers make of them.
package workload

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Kind is a Pod, or a kind that holds a template for one.
type Kind struct {
	schema.GroupVersionKind
	// Resource is the plural.
	Resource string
	// Template is the keys that lead to the pod's metadata and spec. It is empty for a Pod, and for a
	// kind whose own spec is a pod's.
	Template []string
}

var specTemplate = []string{"spec", "template"}

func v1(group, kind, resource string, template ...string) Kind {
	return Kind{schema.GroupVersionKind{Group: group, Version: "v1", Kind: kind}, resource, template}
}

// The built-in kinds. Each is served as v1 alone.
var (
	Pod                   = v1("", "Pod", "pods")
	PodTemplate           = v1("", "PodTemplate", "podtemplates", "template")
	ReplicationController = v1("", "ReplicationController", "replicationcontrollers", specTemplate...)
	DaemonSet             = v1("apps", "DaemonSet", "daemonsets", specTemplate...)
	Deployment            = v1("apps", "Deployment", "deployments", specTemplate...)
	ReplicaSet            = v1("apps", "ReplicaSet", "replicasets", specTemplate...)
	StatefulSet           = v1("apps", "StatefulSet", "statefulsets", specTemplate...)
	Job                   = v1("batch", "Job", "jobs", specTemplate...)
	CronJob               = v1("batch", "CronJob", "cronjobs", "spec", "jobTemplate", "spec", "template")
)

// Kinds is a set of kinds.
type Kinds []Kind

// BuiltIn lists Kubernetes' own, the Pod first. Callers must not change it.
var BuiltIn = Kinds{Pod, PodTemplate, ReplicationController, DaemonSet, Deployment, ReplicaSet, StatefulSet, Job, CronJob}

// ByResource finds a kind by its group and plural.
func (k Kinds) ByResource(resource schema.GroupResource) (Kind, bool) {
	return k.find(func(kind Kind) bool { return kind.GroupResource() == resource })
}

// ByKind finds a kind in whatever version.
func (k Kinds) ByKind(wanted schema.GroupKind) (Kind, bool) {
	return k.find(func(kind Kind) bool { return kind.GroupKind() == wanted })
}

func (k Kinds) find(wanted func(Kind) bool) (Kind, bool) {
	if i := slices.IndexFunc(k, wanted); i >= 0 {
		return k[i], true
	}
	return Kind{}, false
}

// GroupResource returns the kind's group and plural.
func (k Kind) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Resource}
}

// Is reports whether both are the same kind, in whatever version.
func (k Kind) Is(other Kind) bool { return k.GroupKind() == other.GroupKind() }

// IsCustom reports whether the kind is not one of Kubernetes' own.
func (k Kind) IsCustom() bool { return !slices.ContainsFunc(BuiltIn, k.Is) }

// Pod returns the part of an object that has the pod's metadata and spec. It is not set when a
// ReplicationController has no template.
func (k Kind) Pod(object jsondoc.Value) jsondoc.Value { return object.Get(k.Template...) }

// SameTemplate reports whether two objects would make the same pods.
func (k Kind) SameTemplate(a, b jsondoc.Value) bool {
	if len(k.Template) == 0 {
		// The metadata is the object's own, and changes with every write.
		return a.Member("spec").Equal(b.Member("spec"))
	}
	return k.Pod(a).Equal(k.Pod(b))
}

// Field turns a path within a pod, such as spec.hostPID, into one within the workload.
func (k Kind) Field(inPod string) string {
	return strings.Join(append(slices.Clip(k.Template), inPod), ".")
}
