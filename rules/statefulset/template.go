package statefulset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

// checkTemplate checks the selector and the template's metadata and restart policy.
func checkTemplate(spec *appsv1.StatefulSetSpec, checkAnnotation func(annotation) field.ErrorList) field.ErrorList {
	template, path := &spec.Template, specPath("selector")
	errs := slices.Concat(
		choice.Check(podPath("restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways),
		metavalidation.ValidateLabelSelector(spec.Selector, metavalidation.LabelSelectorValidationOptions{}, path),
	)
	if spec.Selector == nil {
		errs = append(errs, field.Required(path, "must select the template's labels"))
	} else if len(spec.Selector.MatchLabels)+len(spec.Selector.MatchExpressions) == 0 {
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, "an empty selector would select every pod"))
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	if err != nil {
		return append(errs, field.Invalid(path, field.OmitValueType{}, "is not a valid label selector"))
	}
	if !selector.Matches(labels.Set(template.Labels)) {
		errs = append(errs, field.Invalid(specPath("template", "metadata", "labels"), template.Labels, "the selector does not match template labels"))
	}
	// The API server leaves "metadata" out of these paths.
	errs = append(errs, metavalidation.ValidateLabels(template.Labels, specPath("template", "labels"))...)
	errs = append(errs, apivalidation.ValidateAnnotations(template.Annotations, annotationsPath())...)
	containers := containerNames(&template.Spec)
	for key, value := range template.Annotations {
		errs = append(errs, checkAnnotation(annotation{key, value, template, containers})...)
	}
	return errs
}

// checkPod checks the containers and their use of volumes. The API server does not get this far
// with a selector that it cannot read.
func checkPod(spec *appsv1.StatefulSetSpec) field.ErrorList {
	if _, err := metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
		return nil
	}
	pod := &spec.Template.Spec
	volumes, errs := podVolumes(spec)
	if len(pod.Containers) == 0 {
		errs = append(errs, field.Required(podPath("containers"), "a pod needs a container"))
	}
	for i := range pod.Containers {
		errs = append(errs, checkContainer(&pod.Containers[i], volumes, podPath("containers").Index(i))...)
	}
	for i := range pod.InitContainers {
		errs = append(errs, checkContainer(&pod.InitContainers[i], volumes, podPath("initContainers").Index(i))...)
	}
	return errs
}

// podVolumes tells, for each volume that the pods will have, whether a claim backs it.
// The claim templates come first among a pod's volumes, which is where their errors are reported.
func podVolumes(spec *appsv1.StatefulSetSpec) (isClaim map[string]bool, errs field.ErrorList) {
	isClaim = map[string]bool{}
	for _, volume := range spec.Template.Spec.Volumes {
		isClaim[volume.Name] = volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
	}
	for i := range spec.VolumeClaimTemplates {
		name, path := spec.VolumeClaimTemplates[i].Name, podPath("volumes").Index(i)
		switch complaints := validation.IsDNS1123Label(name); {
		case name == "":
			const detail = "a claim template needs a name"
			errs = append(errs, field.Required(path.Child("name"), detail), field.Required(path.Child("persistentVolumeClaim", "claimName"), detail))
		case complaints != nil:
			errs = append(errs, native.Invalid(path.Child("name"), name, complaints)...)
		default:
			isClaim[name] = true
		}
	}
	return isClaim, errs
}

func checkContainer(container *corev1.Container, isClaim map[string]bool, path *field.Path) (errs field.ErrorList) {
	if container.Image == "" {
		errs = append(errs, field.Required(path.Child("image"), ""))
	}
	for i, mount := range container.VolumeMounts {
		if _, exists := isClaim[mount.Name]; !exists {
			errs = append(errs, field.NotFound(path.Child("volumeMounts").Index(i).Child("name"), mount.Name))
		}
	}
	for i, device := range container.VolumeDevices {
		namePath := path.Child("volumeDevices").Index(i).Child("name")
		if claimed, exists := isClaim[device.Name]; !exists {
			errs = append(errs, field.NotFound(namePath, device.Name))
		} else if !claimed {
			errs = append(errs, field.Invalid(namePath, device.Name, "a block device needs a claim template, or a persistentVolumeClaim or ephemeral volume"))
		}
	}
	return errs
}
