package mutation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

type condition string

const (
	mustExist    condition = "MustExist"
	mustNotExist condition = "MustNotExist"
)

type pathTest struct {
	SubPath   string    `json:"subPath"`
	Condition condition `json:"condition"`
}

// require adds the tests to the conditions of the location's steps.
func (m *Mutator) require(tests []pathTest) (errs field.ErrorList) {
	for i, test := range tests {
		at := parametersPath.Child("pathTests").Index(i)
		errs = append(errs, choice.Check(at.Child("condition"), test.Condition, mustExist, mustNotExist)...)
		prefix, err := parseLocation(test.SubPath)
		depth := len(prefix) - 1
		switch {
		case err != nil:
			errs = append(errs, field.Invalid(at.Child("subPath"), test.SubPath, err.Error()))
		case len(prefix) > len(m.location) || !slices.EqualFunc(prefix, m.location[:len(prefix)], step.equal):
			errs = append(errs, field.Invalid(at.Child("subPath"), test.SubPath, "must be a prefix of the location"))
		case test.Condition == mustExist && slices.Contains(m.conditions[:depth+1], mustNotExist),
			test.Condition == mustNotExist && slices.Contains(m.conditions[depth:], mustExist):
			errs = append(errs, strictjson.Mistake(at, fmt.Sprintf("%s on %s contradicts an earlier test", test.Condition, prefix)))
		default:
			if m.conditions[depth] = test.Condition; test.Condition == mustExist {
				m.createsFrom = max(m.createsFrom, depth+1)
			}
		}
	}
	return errs
}
