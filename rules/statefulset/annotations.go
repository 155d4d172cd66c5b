package statefulset

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

const localProfile = "localhost/"

// annotation is one of a template's annotations, with what it may refer to.
type annotation struct {
	key, value string
	template   *corev1.PodTemplateSpec
	containers sets.Set[string]
}

func annotationsPath() *field.Path { return specPath("template", "annotations") }

func containerNames(pod *corev1.PodSpec) sets.Set[string] {
	names := sets.New[string]()
	for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
		names.Insert(container.Name)
	}
	return names
}

func (a annotation) invalid(detail string) field.ErrorList {
	return field.ErrorList{field.Invalid(annotationsPath().Key(a.key), a.value, detail)}
}

func (a annotation) isSeccomp() bool {
	return a.key == corev1.SeccompPodAnnotationKey || strings.HasPrefix(a.key, corev1.SeccompContainerAnnotationKeyPrefix)
}

func (a annotation) isAppArmor() bool {
	return strings.HasPrefix(a.key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
}

// checkAnnotation checks the annotations to which Kubernetes gives a meaning.
func checkAnnotation(a annotation) field.ErrorList {
	switch {
	case a.key == corev1.MirrorPodAnnotationKey && a.template.Spec.NodeName == "":
		return a.invalid("a mirror pod needs a nodeName")
	case a.key == corev1.PodDeletionCost && !isPlainInt32(a.value):
		return a.invalid("must be a 32-bit integer with no plus sign or leading zero")
	case a.key == corev1.TolerationsAnnotationKey:
		return a.checkTolerations()
	case a.isSeccomp():
		return a.checkSeccomp("runtime/default", "docker/default", "unconfined")
	case a.isAppArmor():
		return a.checkAppArmor("runtime/default", "unconfined")
	default:
		return nil
	}
}

func isPlainInt32(text string) bool {
	_, err := strconv.ParseInt(text, 10, 32)
	return err == nil && (text == "0" || text[0] != '0' && text[0] != '+')
}

func (a annotation) checkSeccomp(profiles ...string) field.ErrorList {
	file, local := strings.CutPrefix(a.value, localProfile)
	if slices.Contains(profiles, a.value) || local && !strings.HasPrefix(file, "/") && !slices.Contains(strings.Split(file, "/"), "..") {
		return nil
	}
	detail := "must be " + strings.Join(profiles, ", ") + ", or " + localProfile + ` and a relative path without ".."`
	return field.ErrorList{field.Invalid(annotationsPath().Child(a.key), a.value, detail)}
}

func (a annotation) checkAppArmor(profiles ...string) (errs field.ErrorList) {
	if name := strings.TrimPrefix(a.key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix); !a.containers.Has(name) {
		errs = a.invalid("no container is named " + strconv.Quote(name))
	}
	if a.value != "" && !slices.Contains(profiles, a.value) && !strings.HasPrefix(a.value, localProfile) {
		errs = append(errs, a.invalid("must be "+strings.Join(profiles, ", ")+", or "+localProfile+" and a profile's name")...)
	}
	return errs
}

// decodeAnnotation reads a JSON value, in which the API server ignores the case of keys.
func decodeAnnotation[T any](a annotation, what string) (value T, errs field.ErrorList) {
	if a.value != "" && json.Unmarshal([]byte(a.value), &value) != nil {
		errs = field.ErrorList{field.Invalid(annotationsPath(), a.key, "must hold "+what+" as JSON")}
	}
	return value, errs
}

func (a annotation) checkTolerations() field.ErrorList {
	tolerations, errs := decodeAnnotation[[]corev1.Toleration](a, "a list of tolerations")
	if errs != nil {
		return errs
	}
	for i, toleration := range tolerations {
		errs = append(errs, checkToleration(toleration, annotationsPath().Child(a.key).Index(i))...)
	}
	return errs
}

func checkToleration(toleration corev1.Toleration, path *field.Path) (errs field.ErrorList) {
	operator, effect := path.Child("operator"), path.Child("effect")
	if toleration.Key != "" {
		errs = native.Invalid(path.Child("key"), toleration.Key, content.IsLabelKey(toleration.Key))
	} else if toleration.Operator != corev1.TolerationOpExists {
		errs = append(errs, field.Invalid(operator, string(toleration.Operator), "must be Exists when there is no key"))
	}
	switch toleration.Operator {
	case "", corev1.TolerationOpEqual:
		errs = append(errs, native.Invalid(operator, toleration.Value, content.IsLabelValue(toleration.Value))...)
	case corev1.TolerationOpExists:
		if toleration.Value != "" {
			errs = append(errs, field.Invalid(operator, toleration.Value, "Exists takes no value"))
		}
	default:
		errs = append(errs, choice.Check(operator, toleration.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)...)
	}
	if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
		errs = append(errs, field.Invalid(effect, string(toleration.Effect), "must be NoExecute when tolerationSeconds is set"))
	}
	if toleration.Effect != "" {
		errs = append(errs, choice.Check(effect, toleration.Effect,
			corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)...)
	}
	return errs
}
