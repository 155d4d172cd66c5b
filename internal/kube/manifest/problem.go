package manifest

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// Problem is a mistake in a set of documents.
type Problem struct {
	// File is empty for a problem of the set as a whole.
	File string
	// Line is 0 when the problem has no one place.
	Line    int
	Field   string
	Message string
	// Warning says that the set loads all the same.
	Warning bool
}

// String gives "file:line: message". Later lines of a message, which point into an expression, are indented.
func (p Problem) String() string {
	lines := strings.Split(p.Message, "\n")
	for i, line := range lines {
		lines[i] = plaintext.Line(line)
	}
	message := strings.Join(lines, "\n  ")
	if p.File == "" {
		return message
	}
	return (&Error{File: plaintext.Line(p.File), Line: p.Line, Message: message}).Error()
}

// Problem places a mistake at its field's line.
func (d *Document) Problem(err *field.Error) Problem {
	return Problem{
		File: d.File, Line: d.LineOf(err.Field), Field: err.Field,
		Message: fmt.Sprintf("%s %q: %s", d.Kind, d.Name, strictjson.Describe(err)),
	}
}

// ProblemOf keeps the place of an error from reading.
func ProblemOf(err error) Problem {
	if located, found := errors.AsType[*Error](err); found {
		return Problem{File: located.File, Line: located.Line, Field: located.Field, Message: located.Message}
	}
	return Problem{Message: err.Error()}
}
