package volumesnapshot

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// mutability is what an update may do to a field.
type mutability string

const (
	// frozen may not be added, changed or removed.
	frozen mutability = "frozen"
	// onceSet may only be added.
	onceSet mutability = "onceSet"
	// whileSet may be added or removed, but not changed.
	whileSet mutability = "whileSet"
	ignored  mutability = "ignore"
)

func (m mutability) permits(before, after jsondoc.Value) bool {
	switch {
	case m == ignored:
		return true
	case before.IsSet() && after.IsSet():
		return before.Equal(after)
	case before.IsSet():
		return m == whileSet
	case after.IsSet():
		return m != frozen
	default:
		return true
	}
}

type guardedField struct {
	path       string
	mutability mutability
	// onlyIn lists the API versions that guard the field. Empty: all.
	onlyIn []string
}

// checkChanges finds the fields that an update changes and may not.
func (k kind) checkChanges(object, old jsondoc.Value, version string) (errs field.ErrorList) {
	var fields []guardedField
	for _, source := range k.sources {
		fields = append(fields, guardedField{path: "spec.source." + source, mutability: frozen})
	}
	for _, guarded := range append(fields, k.guarded...) {
		if len(guarded.onlyIn) > 0 && !slices.Contains(guarded.onlyIn, version) {
			continue
		}
		keys := strings.Split(guarded.path, ".")
		if before, after := old.Get(keys...), object.Get(keys...); !guarded.mutability.permits(before, after) {
			detail := fmt.Sprintf("%s is immutable, but would change from %s to %s", keys[len(keys)-1], show(before), show(after))
			errs = append(errs, field.Invalid(field.NewPath(keys[0], keys[1:]...), field.OmitValueType{}, detail))
		}
	}
	return errs
}

func show(value jsondoc.Value) string {
	if !value.IsSet() {
		return "unset"
	}
	text, _ := json.Marshal(value.Untyped()) // It was parsed from JSON.
	return string(text)
}
