// Package jsonpatch writes the RFC 6902 patch that turns one JSON value into another.
package jsonpatch

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Operation is one step of a patch.
type Operation struct {
	Op    string
	Path  string
	Value jsondoc.Value
}

// MarshalJSON leaves the value out of a removal, and keeps a null that is set.
func (o Operation) MarshalJSON() ([]byte, error) {
	fields := map[string]any{"op": o.Op, "path": o.Path}
	if o.Value.Kind() != jsondoc.Absent {
		fields["value"] = o.Value.Untyped()
	}
	return json.Marshal(fields)
}

// Diff returns operations that apply in order. Every path's parent exists when its turn comes,
// which an API server requires.
func Diff(from, to jsondoc.Value) []Operation {
	var d differ
	d.diff(from, to)
	return d.patch
}

// differ keeps its place in one buffer. A string for each value visited would cost the length of
// its path, which a long key above a long list makes quadratic.
type differ struct {
	patch []Operation
	path  []byte
}

func (d *differ) diffAt(step string, from, to jsondoc.Value) {
	parent := len(d.path)
	d.path = append(append(d.path, '/'), pointerEscaper.Replace(step)...)
	d.diff(from, to)
	d.path = d.path[:parent]
}

func (d *differ) write(op string, value jsondoc.Value) {
	d.patch = append(d.patch, Operation{op, string(d.path), value})
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func (d *differ) diff(from, to jsondoc.Value) {
	switch {
	case to.Kind() == jsondoc.Absent:
		d.write("remove", to)
	case from.Kind() == jsondoc.Absent:
		d.write("add", to)
	case from.Kind() == jsondoc.Object && to.Kind() == jsondoc.Object:
		d.diffObjects(from, to)
	case from.Kind() == jsondoc.Array && to.Kind() == jsondoc.Array:
		d.diffArrays(from, to)
	case !sameScalar(from, to):
		d.write("replace", to)
	}
}

// sameScalar takes 2.0 for 2, since writing an object out again drops the fraction.
func sameScalar(from, to jsondoc.Value) bool {
	if from.Kind() == jsondoc.Float && to.Kind() == jsondoc.Int {
		return from.Float() == float64(to.Int())
	}
	return from.Equal(to)
}

func (d *differ) diffObjects(from, to jsondoc.Value) {
	for _, member := range from.Children() {
		if kept := to.Member(member.Key()); kept.Kind() == jsondoc.Absent {
			d.diffAt(member.Key(), member, kept)
		}
	}
	for _, member := range to.Children() {
		d.diffAt(member.Key(), from.Member(member.Key()), member)
	}
}

// diffArrays pairs items by position, apart from a common tail, so that one insertion or removal
// is one operation.
func (d *differ) diffArrays(from, to jsondoc.Value) {
	fromEnd, toEnd := from.Len(), to.Len()
	for fromEnd != toEnd && min(fromEnd, toEnd) > 0 && from.At(fromEnd-1).Equal(to.At(toEnd-1)) {
		fromEnd, toEnd = fromEnd-1, toEnd-1
	}
	paired := min(fromEnd, toEnd)
	for i := range paired {
		d.diffAt(strconv.Itoa(i), from.At(i), to.At(i))
	}
	// From the end, so that a removal does not shift the next one's index.
	for i := fromEnd - 1; i >= paired; i-- {
		d.diffAt(strconv.Itoa(i), from.At(i), jsondoc.Value{})
	}
	for i := paired; i < toEnd; i++ {
		d.diffAt(strconv.Itoa(i), jsondoc.Value{}, to.At(i))
	}
}
