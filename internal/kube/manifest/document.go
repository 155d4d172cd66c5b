// Package manifest reads files of Kubernetes objects as kubectl does, and remembers where each field was written.
package manifest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
)

// Document is one object. Each item of a List is a Document of its own.
type Document struct {
	File string
	Line int
	// JSON is the object as kubectl would send it, with sorted keys.
	JSON []byte

	APIVersion, Kind, Namespace, Name string

	// Duplicates holds the first 100 repeated keys, in the order of their lines.
	Duplicates []Duplicate

	outline func() *outline
}

// Duplicate is a key that one map repeats. Line is that of the last value, which is the one in JSON.
type Duplicate struct {
	Field string
	Line  int
}

// Source returns the document's place, such as "app.yaml:12".
func (d *Document) Source() string {
	if d.Line == 0 {
		return d.File
	}
	return fmt.Sprintf("%s:%d", d.File, d.Line)
}

const lineStep = "line %d"

// LineWithin is the path of one line of a string, such as a program. Lines count from 1.
func LineWithin(text *field.Path, line int) *field.Path { return text.Key(fmt.Sprintf(lineStep, line)) }

// LineOf returns the line of a field such as spec.containers[0].image, or of its nearest ancestor that is written.
func (d *Document) LineOf(field string) int {
	path, err := fieldpath.Parse(field)
	if err != nil || d.outline == nil {
		return d.Line
	}
	line, node := d.Line, d.outline()
	for _, step := range path {
		if within := 0; node != nil && node.textLine > 0 {
			if _, err := fmt.Sscanf(step, lineStep, &within); err == nil {
				return node.textLine + within - 1
			}
		}
		if node = node.child(step); node == nil {
			break
		}
		line = node.line
	}
	return line
}

// Error is a mistake in a file. Line is 0 when it concerns the whole file, and Field is empty when it concerns no one field.
type Error struct {
	File           string
	Line           int
	Field, Message string
	// untyped marks a document that shows no sign of being meant as an object.
	untyped bool
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
}
