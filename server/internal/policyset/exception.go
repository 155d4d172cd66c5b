package policyset

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/server/internal/engine"
)

type exceptionSpec struct {
	filterSpec `json:",inline"`

	Rules   []string `json:"rules"`
	Codes   []string `json:"codes"`
	Expires string   `json:"expires"`
	Owner   string   `json:"owner"`
	Reason  string   `json:"reason"`
}

func (l *loader) compileException(source document) {
	spec := decodeSpec[exceptionSpec](l, source)
	exception := &engine.Exception{
		Name: source.Name, Rules: spec.Rules, Codes: spec.Codes, Owner: spec.Owner,
		Filter: l.compileFilter(source, spec.filterSpec),
	}
	if len(spec.Rules) == 0 {
		l.refuse(source, field.Required(specPath.Child("rules"), "name the Rules or admission policies to excuse"))
	}
	if spec.Expires != "" {
		var err error
		// A bare date is ambiguous: the start or the end of the day, and in which zone?
		if exception.Expires, err = time.Parse(time.RFC3339, spec.Expires); err != nil || exception.Expires.IsZero() {
			l.refuse(source, field.Invalid(specPath.Child("expires"), spec.Expires, "must be a time with its zone, such as 2027-03-01T00:00:00Z"))
		}
	}
	l.exceptions = append(l.exceptions, sourcedException{exception, source})
}
