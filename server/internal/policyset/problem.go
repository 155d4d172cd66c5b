package policyset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// Problem is a mistake in the policy files.
type Problem struct {
	// File is empty for a problem of the set as a whole.
	File    string
	Line    int
	Field   string
	Message string
	// Warning says that the set loads all the same.
	Warning bool
}

func problemAt(source *manifest.Document, err *field.Error) Problem {
	return Problem{
		File: source.File, Line: source.LineOf(err.Field), Field: err.Field,
		Message: fmt.Sprintf("%s %q: %s", source.Kind, source.Name, strictjson.Describe(err)),
	}
}

func readProblem(err error) Problem {
	if located, found := errors.AsType[*manifest.Error](err); found {
		return Problem{File: located.File, Line: located.Line, Field: located.Field, Message: located.Message}
	}
	return Problem{Message: err.Error()}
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

func sortProblems(problems []Problem) []Problem {
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	seen := map[Problem]bool{}
	return slices.DeleteFunc(problems, func(problem Problem) bool {
		repeated := seen[problem]
		seen[problem] = true
		return repeated
	})
}
