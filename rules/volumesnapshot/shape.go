package volumesnapshot

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// checkShape finds what is wrong with one object, whatever came before it.
func (k kind) checkShape(object jsondoc.Value) (errs field.ErrorList) {
	if k.isClass() {
		return nil
	}
	spec, path := object.Member("spec"), field.NewPath("spec")

	if first, second := spec.Get("source", k.sources[0]).IsSet(), spec.Get("source", k.sources[1]).IsSet(); first == second {
		detail := fmt.Sprintf("exactly one of %s and %s must be set", k.sources[0], k.sources[1])
		if first {
			errs = append(errs, field.Invalid(path.Child("source"), field.OmitValueType{}, detail))
		} else {
			errs = append(errs, field.Required(path.Child("source"), detail))
		}
	}
	if class := spec.Member(k.className); k.className != "" && class.Kind() == jsondoc.String && class.Text() == "" {
		errs = append(errs, field.Invalid(path.Child(k.className), "", "must not be the empty string; leave it out to get the default class"))
	}
	if k.reference != "" {
		for _, part := range []string{"name", "namespace"} {
			if spec.Get(k.reference, part).Text() == "" {
				errs = append(errs, field.Required(path.Child(k.reference, part), "must be set"))
			}
		}
	}
	return errs
}
