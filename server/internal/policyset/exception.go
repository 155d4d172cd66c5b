package policyset

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/text/timestamp"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/engine"
)

type exceptionSpec struct {
	filterSpec `json:",inline"`

	Rules   []string `json:"rules"`
	Codes   []string `json:"codes"`
	Images  []string `json:"images"`
	Expires string   `json:"expires"`
	Owner   string   `json:"owner"`
	Reason  string   `json:"reason"`
}

func (l *loader) compileException(source document) {
	spec := decodeSpec[exceptionSpec](l, source)
	exception := &engine.Exception{
		Name: source.qualifiedName(), Rules: spec.Rules, Codes: spec.Codes, Owner: spec.Owner,
		Filter: l.compileFilter(source, spec.filterSpec), Images: engine.CompileImages(spec.Images),
	}
	if exception.Filter.Conditions.ReadsUser {
		exception.AnyUser = l.conditionsForAnyUser(spec.MatchConditions)
	}
	// Taken for none, an empty list would excuse every container.
	if spec.Images != nil && len(spec.Images) == 0 {
		l.refuse(source, field.Required(specPath.Child("images"), "name an image, or leave the field out"))
	}
	for i, glob := range spec.Images {
		if glob == "" || strings.ContainsAny(glob, " \t[]{}") {
			l.refuse(source, field.Invalid(specPath.Child("images").Index(i), glob, "must be an image, in which only * and ? are wildcards"))
		}
	}
	if len(spec.Rules) == 0 {
		l.refuse(source, field.Required(specPath.Child("rules"), "name the Rules or admission policies to excuse"))
	}
	if spec.Expires != "" {
		var isTime bool
		// A bare date is ambiguous: the start or the end of the day, and in which zone?
		if exception.Expires, isTime = timestamp.Parse(spec.Expires); !isTime || exception.Expires.IsZero() {
			l.refuse(source, field.Invalid(specPath.Child("expires"), spec.Expires, "must be a time with its zone, such as 2027-03-01T00:00:00Z"))
		}
	}
	if source.isNamespaced() {
		l.confineException(sourcedException{exception, source}, spec)
	}
	l.exceptions = append(l.exceptions, sourcedException{exception, source})
}

// conditionsForAnyUser compiles those of some valid conditions that do not read the user.
func (l *loader) conditionsForAnyUser(all []registrationv1.MatchCondition) (conditions rules.Conditions) {
	kept := slices.DeleteFunc(slices.Clone(all), func(condition registrationv1.MatchCondition) bool {
		alone, _ := l.CompileConditions([]registrationv1.MatchCondition{condition}, specPath, l.environment)
		return alone.ReadsUser
	})
	if len(kept) > 0 {
		conditions, _ = l.CompileConditions(kept, specPath, l.environment)
	}
	return conditions
}
