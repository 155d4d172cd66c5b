// Package podspec finds the pod in a request, for the modules that judge Pods and workloads alike.
package podspec

import (
	"fmt"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// Match covers every write that can put a container into a pod or a built-in workload.
func Match() registrationv1.MatchResources {
	match := rules.Match(rules.Updates("", []string{"v1"}, "pods/ephemeralcontainers"))
	for _, kind := range workload.BuiltIn {
		match.ResourceRules = append(match.ResourceRules, writesOf(kind))
	}
	return match
}

func writesOf(kind workload.Kind) registrationv1.NamedRuleWithOperations {
	return rules.Writes(kind.Group, []string{kind.Version}, kind.Resource)
}

// Pod returns the part of the object that has the pod's metadata and spec. It is not set where there is no template,
// as in a ReplicationController without one, or a Rollout that takes its template from a Deployment.
func Pod(kind workload.Kind, object *rules.Object) (jsondoc.Value, error) {
	pod := kind.Pod((*jsondoc.Document)(object).Root())
	if !pod.IsSet() || !kind.IsCustom() {
		return pod, nil
	}
	// Taken for an empty template, it would pass every check.
	if pod.Kind() != jsondoc.Object || pod.Member("containers").IsSet() {
		return jsondoc.Value{}, fmt.Errorf("%s is no pod template: in podTemplates, give the path of what holds the pod's metadata and spec", strings.Join(kind.Template, "."))
	}
	if spec := pod.Member("spec"); spec.IsSet() && spec.Kind() != jsondoc.Object {
		return jsondoc.Value{}, fmt.Errorf("%s is no pod spec", kind.Field("spec"))
	}
	// A controller written in Go stores an absent template as one of nulls.
	for _, member := range pod.Member("spec").Children() {
		if member.IsSet() {
			return pod, nil
		}
	}
	return jsondoc.Value{}, nil
}

// holder decodes any built-in workload but a Pod: every key of a Template leads to another holder, and the
// last one is "template".
type holder struct {
	Spec        *holder                 `json:"spec"`
	JobTemplate *holder                 `json:"jobTemplate"`
	Template    *corev1.PodTemplateSpec `json:"template"`
}

// Decode returns the pod's metadata and spec, or nil if the object has no template.
// The result may be shared between rules.
func Decode(kind workload.Kind, object *rules.Object) (*corev1.PodTemplateSpec, error) {
	switch {
	case kind.Is(workload.Pod):
		return rules.As[corev1.PodTemplateSpec](object)
	case kind.IsCustom():
		return decodeCustom(kind, object)
	}
	at, err := rules.As[holder](object)
	for _, key := range kind.Template {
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

func decodeCustom(kind workload.Kind, object *rules.Object) (*corev1.PodTemplateSpec, error) {
	written, err := Pod(kind, object)
	if !written.IsSet() {
		return nil, err
	}
	content, _ := written.Untyped().(map[string]any)
	pod := &corev1.PodTemplateSpec{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, pod); err != nil {
		return nil, fmt.Errorf("decoding the template of the %s: %w", kind.Kind, err)
	}
	return pod, nil
}
