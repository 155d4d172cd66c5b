// Package podspec knows where each built-in workload keeps its pod.
package podspec

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

// Workload is a resource that is a pod or holds a template for one. Each is served as v1 alone.
type Workload struct {
	Resource schema.GroupResource
	Kind     string
	// Template is the keys that lead to the pod's metadata and spec. It is empty for a Pod.
	Template []string
}

var specTemplate = []string{"spec", "template"}

var workloads = []Workload{
	{schema.GroupResource{Resource: "pods"}, "Pod", nil},
	{schema.GroupResource{Resource: "podtemplates"}, "PodTemplate", []string{"template"}},
	{schema.GroupResource{Resource: "replicationcontrollers"}, "ReplicationController", specTemplate},
	{schema.GroupResource{Group: "apps", Resource: "daemonsets"}, "DaemonSet", specTemplate},
	{schema.GroupResource{Group: "apps", Resource: "deployments"}, "Deployment", specTemplate},
	{schema.GroupResource{Group: "apps", Resource: "replicasets"}, "ReplicaSet", specTemplate},
	{schema.GroupResource{Group: "apps", Resource: "statefulsets"}, "StatefulSet", specTemplate},
	{schema.GroupResource{Group: "batch", Resource: "jobs"}, "Job", specTemplate},
	{schema.GroupResource{Group: "batch", Resource: "cronjobs"}, "CronJob", []string{"spec", "jobTemplate", "spec", "template"}},
}

// Workloads lists them all, the Pod first.
func Workloads() []Workload { return slices.Clone(workloads) }

// Find returns the workload that a resource is.
func Find(resource schema.GroupResource) (Workload, bool) {
	i := slices.IndexFunc(workloads, func(workload Workload) bool { return workload.Resource == resource })
	if i < 0 {
		return Workload{}, false
	}
	return workloads[i], true
}

// Match covers every write that can put a container into a pod or a template.
func Match() registrationv1.MatchResources {
	v1 := []string{"v1"}
	match := rules.Match(rules.Updates("", v1, "pods/ephemeralcontainers"))
	for _, workload := range workloads {
		match.ResourceRules = append(match.ResourceRules, rules.Writes(workload.Resource.Group, v1, workload.Resource.Resource))
	}
	return match
}

// Pod returns the part of the object that has the pod's metadata and spec. It is not set when a
// ReplicationController has no template.
func (w Workload) Pod(object *rules.Object) jsondoc.Value {
	return (*jsondoc.Document)(object).Root().Get(w.Template...)
}

// Field turns a path within a pod, such as spec.hostPID, into one within the workload.
func (w Workload) Field(inPod string) string {
	return strings.Join(append(slices.Clip(w.Template), inPod), ".")
}

// holder decodes any workload but a Pod: every key of a Template leads to another holder, and the
// last one is "template".
type holder struct {
	Spec        *holder                 `json:"spec"`
	JobTemplate *holder                 `json:"jobTemplate"`
	Template    *corev1.PodTemplateSpec `json:"template"`
}

// Decode returns the pod's metadata and spec, or nil if the object has no template.
// The result is shared between rules.
func (w Workload) Decode(object *rules.Object) (*corev1.PodTemplateSpec, error) {
	if len(w.Template) == 0 {
		return rules.As[corev1.PodTemplateSpec](object)
	}
	at, err := rules.As[holder](object)
	for _, key := range w.Template {
		switch {
		case at == nil:
			return nil, err
		case key == "spec":
			at = at.Spec
		case key == "jobTemplate":
			at = at.JobTemplate
		}
	}
	return at.Template, nil
}
