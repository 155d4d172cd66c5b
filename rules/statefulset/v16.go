package statefulset

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/native"
)

const (
	sysctlsKey       = "security.alpha.kubernetes.io/sysctls"
	unsafeSysctlsKey = "security.alpha.kubernetes.io/unsafe-sysctls"
	maxSysctlLength  = 253
)

var sysctlName = regexp.MustCompile(`^([a-z0-9]([-_a-z0-9]*[a-z0-9])?\.)*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`)

// v16 is the profile of Kubernetes 1.6.
type v16 struct{}

func (v16) subresources() []string { return []string{"statefulsets/status"} }

func (v v16) checkCreate(set *appsv1.StatefulSet) field.ErrorList {
	return slices.Concat(
		native.CheckCreate(&set.ObjectMeta, apivalidation.NameIsDNSSubdomain),
		checkNotNegative(specPath("replicas"), set.Spec.Replicas),
		checkTemplate(&set.Spec, v.checkAnnotation),
	)
}

func (v16) checkUpdate(spec, old *appsv1.StatefulSetSpec) field.ErrorList {
	errs := checkNotNegative(specPath("replicas"), spec.Replicas)
	rest := *spec
	rest.Replicas, rest.Template.Spec.Containers = old.Replicas, old.Template.Spec.Containers
	if !equality.Semantic.DeepEqual(&rest, old) {
		errs = append(errs, field.Forbidden(field.NewPath("spec"), "updates to statefulset spec for fields other than replicas and containers are forbidden"))
	}
	// That release left "spec" out of this path.
	containers, path := spec.Template.Spec.Containers, specPath("template", "containers")
	if len(containers) != len(old.Template.Spec.Containers) {
		return append(errs, field.Forbidden(path, "an update may not add or remove containers"))
	}
	for i := range containers {
		if containers[i].Image == "" {
			errs = append(errs, field.Required(path.Index(i).Child("image"), ""))
		}
	}
	return errs
}

func (v16) checkStatus(_, _ *appsv1.StatefulSetStatus) field.ErrorList { return nil }

func (v v16) checkAnnotation(a annotation) field.ErrorList {
	switch {
	case a.key == corev1.TolerationsAnnotationKey:
		return a.checkTolerations()
	case a.isSeccomp():
		return a.checkSeccomp("docker/default", "unconfined")
	case a.isAppArmor():
		return a.checkAppArmor("runtime/default")
	case a.key == "pod.beta.kubernetes.io/hostname", a.key == "pod.beta.kubernetes.io/subdomain":
		return native.Invalid(annotationsPath().Key(a.key), a.value, validation.IsDNS1123Label(a.value))
	case a.key == "scheduler.alpha.kubernetes.io/affinity":
		_, errs := decodeAnnotation[corev1.Affinity](a, "an affinity")
		return errs
	case a.key == sysctlsKey, a.key == unsafeSysctlsKey:
		return v.checkSysctls(a)
	default:
		return nil
	}
}

func (v16) checkSysctls(a annotation) (errs field.ErrorList) {
	names, wellFormed := parseSysctls(a.value)
	if !wellFormed {
		return a.invalid("must be name=value pairs, separated by commas")
	}
	for i, name := range names {
		if len(name) > maxSysctlLength || !sysctlName.MatchString(name) {
			errs = append(errs, field.Invalid(annotationsPath().Key(a.key).Index(i).Child("name"), name, "must be a sysctl's name, such as kernel.shm_rmid_forced"))
		}
	}
	if a.key == unsafeSysctlsKey {
		safe, _ := parseSysctls(a.template.Annotations[sysctlsKey])
		if both := sets.List(sets.New(safe...).Intersection(sets.New(names...))); len(both) > 0 {
			errs = append(errs, a.invalid("also listed as safe: "+strings.Join(both, ", "))...)
		}
	}
	return errs
}

func parseSysctls(text string) (names []string, wellFormed bool) {
	if text == "" {
		return nil, true
	}
	for pair := range strings.SplitSeq(text, ",") {
		name, _, _ := strings.Cut(pair, "=")
		if name == "" || strings.Count(pair, "=") != 1 {
			return nil, false
		}
		names = append(names, name)
	}
	return names, true
}
