package policyset

import (
	"cmp"
	"slices"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

func (l *loader) refuse(source document, errs ...*field.Error) {
	for _, err := range errs {
		l.problems = append(l.problems, source.Problem(err))
	}
}

func (l *loader) warn(source document, errs ...*field.Error) {
	l.warnings = append(l.warnings, warningsOf(source, errs...)...)
}

func warningsOf(source document, errs ...*field.Error) (warnings []manifest.Problem) {
	for _, err := range errs {
		problem := source.Problem(err)
		problem.Warning = true
		warnings = append(warnings, problem)
	}
	return warnings
}

// refuseIfStrict is for a mistake that an earlier release loaded. A server must still start after an upgrade.
func (l *loader) refuseIfStrict(source document, err *field.Error) {
	if l.Strict {
		l.refuse(source, err)
	} else {
		l.warn(source, err)
	}
}

// fieldErrors takes a module's error apart. One without a path of its own is put at fallback.
func fieldErrors(err error, fallback *field.Path) (errs field.ErrorList) {
	var parts []error
	switch whole := err.(type) { //nolint:errorlint // Unwrapping would drop the words that a wrapper adds.
	case *field.Error:
		return field.ErrorList{whole}
	case utilerrors.Aggregate:
		parts = whole.Errors()
	case interface{ Unwrap() []error }:
		parts = whole.Unwrap()
	default:
		return field.ErrorList{strictjson.Mistake(fallback, err.Error())}
	}
	for _, part := range parts {
		errs = append(errs, fieldErrors(part, fallback)...)
	}
	return errs
}

func sortProblems(problems []manifest.Problem) []manifest.Problem {
	slices.SortStableFunc(problems, func(a, b manifest.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	seen := map[manifest.Problem]bool{}
	return slices.DeleteFunc(problems, func(problem manifest.Problem) bool {
		repeated := seen[problem]
		seen[problem] = true
		return repeated
	})
}

func byFile(problems []manifest.Problem) map[string][]manifest.Problem {
	grouped := map[string][]manifest.Problem{}
	for _, problem := range problems {
		grouped[problem.File] = append(grouped[problem.File], problem)
	}
	return grouped
}
