// Package podsecurity applies the Pod Security Standards to pods and to workloads' templates.
package podsecurity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/podspec"
)

type module struct{}

// New returns the module "pod-security".
func New() rules.Module { return module{} }

func (module) Name() string { return "pod-security" }

func (module) Compile(settings rules.Settings) (*rules.Rule, error) {
	opts, err := rules.DecodeSettings(settings, options{})
	if err != nil {
		return nil, err
	}
	standard, errs := parseStandard(opts, settings)
	kinds, kindErrs := podspec.Kinds(opts.PodTemplates, settings)
	if errs = append(errs, kindErrs...); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	c := checker{standard, newControls(), kinds}
	rule := &rules.Rule{
		Match:         podspec.Match(),
		Validate:      c.validate,
		AllowExisting: true,
		Unchanged:     c.podUnchanged,
	}
	podspec.AddCustom(rule, kinds)
	rule.Codes, rule.IgnoresContainers = standard.codes(c.controls), isOfWholePod
	if standard.readsLabels() {
		rule.Reads = []rules.Read{rules.NamespaceRead()}
		rule.Prefetch = []rules.Query{rules.NamespaceQuery(rules.RequestNamespace)}
	}
	return rule, nil
}

type checker struct {
	standard standard
	controls controls
	kinds    workload.Kinds
}

func (c checker) validate(_ context.Context, request *rules.Request) (rules.Result, error) {
	kind, known := c.kinds.ByResource(request.Target.Resource.GroupResource())
	if !known {
		return rules.Result{Skipped: "not a pod or a workload"}, nil
	}
	policy, labelErrs, err := c.standard.policyFor(request)
	if err != nil {
		return rules.Result{}, err
	}
	result := rules.Result{AuditAnnotations: map[string]string{}}
	if len(labelErrs) > 0 {
		result.AuditAnnotations["error"] = "invalid namespace labels: " + labelErrs.ToAggregate().Error()
	}
	if policy.FullyPrivileged() {
		result.Skipped = "the level is privileged"
		return result, nil
	}
	pod, err := podspec.Decode(kind, request.Object)
	if pod == nil {
		return result, err
	}
	pod = withDefaultVolumes(pod, templateOf(kind, request.Object))

	field := kind.Field("spec")
	for _, broken := range c.controls.brokenBy(pod, policy.Enforce) {
		message := fmt.Sprintf("violates PodSecurity %q: %s", policy.Enforce, broken)
		result.Findings = append(result.Findings, rules.Finding{Code: broken.id, Field: field, Message: message})
	}
	if !policy.Warn.Equivalent(&policy.Enforce) {
		for _, broken := range c.controls.brokenBy(pod, policy.Warn) {
			if !slices.ContainsFunc(result.Findings, func(f rules.Finding) bool { return f.Code == broken.id }) {
				message := wouldViolate(policy.Warn, broken)
				result.Findings = append(result.Findings, rules.Finding{Code: broken.id, Field: field, Message: message, Warning: true})
			}
		}
	}
	if broken := c.controls.brokenBy(pod, policy.Audit); len(broken) > 0 {
		result.AuditAnnotations[api.AuditViolationsAnnotationKey] = wouldViolate(policy.Audit, broken...)
	}
	return result, nil
}

func templateOf(kind workload.Kind, object *rules.Object) jsondoc.Value {
	return kind.Pod((*jsondoc.Document)(object).Root())
}

// withDefaultVolumes makes a volume that is only a name an emptyDir, as the API server would.
// One with a source that the Go types lack stays unknown, and so is not taken for a safe one.
func withDefaultVolumes(shared *corev1.PodTemplateSpec, written jsondoc.Value) *corev1.PodTemplateSpec {
	pod := shared
	for i, volume := range written.Get("spec", "volumes").Children() {
		if namesSource(volume) || i >= len(pod.Spec.Volumes) {
			continue
		}
		if pod == shared {
			pod = shared.DeepCopy()
		}
		pod.Spec.Volumes[i].EmptyDir = &corev1.EmptyDirVolumeSource{}
	}
	return pod
}

func namesSource(volume jsondoc.Value) bool {
	for _, member := range volume.Children() {
		if member.Key() != "name" && member.IsSet() {
			return true
		}
	}
	return false
}

func wouldViolate(level api.LevelVersion, broken ...violation) string {
	texts := make([]string, len(broken))
	for i, one := range broken {
		texts[i] = one.String()
	}
	return fmt.Sprintf("would violate PodSecurity %q: %s", level, strings.Join(texts, ", "))
}

// podUnchanged compares the whole pod, not what one control reads: a new image in an old
// privileged container is new code running with that privilege.
func (c checker) podUnchanged(request *rules.Request, _ rules.Finding) bool {
	kind, _ := c.kinds.ByResource(request.Target.Resource.GroupResource())
	pod, old := templateOf(kind, request.Object), templateOf(kind, request.OldObject)
	return pod.Member("spec").Equal(old.Member("spec")) && maps.Equal(
		securityAnnotations(pod.Get("metadata", "annotations").StringMap()),
		securityAnnotations(old.Get("metadata", "annotations").StringMap()))
}

func securityAnnotations(annotations map[string]string) map[string]string {
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key != corev1.SeccompPodAnnotationKey &&
			!strings.HasPrefix(key, corev1.SeccompContainerAnnotationKeyPrefix) &&
			!strings.HasPrefix(key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
	})
	return annotations
}
