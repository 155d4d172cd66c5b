package statefulset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

func checkClaimTemplates(spec *appsv1.StatefulSetSpec) (errs field.ErrorList) {
	for i := range spec.VolumeClaimTemplates {
		errs = append(errs, checkClaim(&spec.VolumeClaimTemplates[i].Spec, specPath("volumeClaimTemplates").Index(i).Child("spec"))...)
	}
	return errs
}

func checkClaim(claim *corev1.PersistentVolumeClaimSpec, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		checkAccessModes(claim.AccessModes, path.Child("accessModes")),
		choice.CheckIfSet(path.Child("volumeMode"), claim.VolumeMode, corev1.PersistentVolumeFilesystem, corev1.PersistentVolumeBlock),
	)
	storagePath := path.Child("resources").Key(string(corev1.ResourceStorage))
	if size, requested := claim.Resources.Requests[corev1.ResourceStorage]; !requested {
		errs = append(errs, field.Required(storagePath, "set resources.requests.storage"))
	} else if size.Sign() <= 0 {
		errs = append(errs, field.Invalid(storagePath, size.String(), "must be greater than zero"))
	}
	if class := ptr.Deref(claim.StorageClassName, ""); class != "" {
		errs = append(errs, native.Invalid(path.Child("storageClassName"), class, validation.IsDNS1123Subdomain(class))...)
	}
	return errs
}

func checkAccessModes(modes []corev1.PersistentVolumeAccessMode, path *field.Path) (errs field.ErrorList) {
	if len(modes) == 0 {
		return field.ErrorList{field.Required(path, "a claim needs an access mode")}
	}
	var onePod, shared bool
	for _, mode := range modes {
		unknown := choice.Check(path, mode, corev1.ReadWriteOnce, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOncePod)
		errs = append(errs, unknown...)
		if mode == corev1.ReadWriteOncePod {
			onePod = true
		} else if unknown == nil {
			shared = true
		}
	}
	if onePod && shared {
		errs = append(errs, field.Forbidden(path, "ReadWriteOncePod may not be combined with another mode"))
	}
	return errs
}
