package strictjson

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// DecodeLeniently only warns of unknown fields. It is for other projects' kinds, of which an API server drops them.
func DecodeLeniently[T any](value jsondoc.Value, into *T, root *field.Path) (errs, warnings field.ErrorList) {
	for _, err := range Decode(value, into, root) {
		if strings.HasPrefix(err.Detail, "unknown field") {
			err.Detail = "has no effect: " + err.Detail
			warnings = append(warnings, err)
		} else {
			errs = append(errs, err)
		}
	}
	return errs, warnings
}
