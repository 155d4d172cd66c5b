// Package jsonpatch writes the RFC 6902 patch that turns one JSON value into another.
package jsonpatch

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/gavel-policy/gavel/internal/jsondoc"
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
	return diff(nil, "", from, to)
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func diff(patch []Operation, path string, from, to jsondoc.Value) []Operation {
	switch {
	case from.Kind() == jsondoc.Object && to.Kind() == jsondoc.Object:
		return diffObjects(patch, path, from, to)
	case from.Kind() == jsondoc.Array && to.Kind() == jsondoc.Array:
		return diffArrays(patch, path, from, to)
	case sameScalar(from, to):
		return patch
	default:
		return append(patch, Operation{"replace", path, to})
	}
}

// sameScalar takes 2.0 for 2, since writing an object out again drops the fraction.
func sameScalar(from, to jsondoc.Value) bool {
	if from.Kind() == jsondoc.Float && to.Kind() == jsondoc.Int {
		return from.Float() == float64(to.Int())
	}
	return from.Equal(to)
}

func diffObjects(patch []Operation, path string, from, to jsondoc.Value) []Operation {
	pathOf := func(member jsondoc.Value) string { return path + "/" + pointerEscaper.Replace(member.Key()) }
	for _, member := range from.Children() {
		if to.Member(member.Key()).Kind() == jsondoc.Absent {
			patch = append(patch, Operation{Op: "remove", Path: pathOf(member)})
		}
	}
	for _, member := range to.Children() {
		if old := from.Member(member.Key()); old.Kind() == jsondoc.Absent {
			patch = append(patch, Operation{"add", pathOf(member), member})
		} else {
			patch = diff(patch, pathOf(member), old, member)
		}
	}
	return patch
}

// diffArrays pairs items by position, apart from a common tail, so that one insertion or removal
// is one operation.
func diffArrays(patch []Operation, path string, from, to jsondoc.Value) []Operation {
	fromEnd, toEnd := from.Len(), to.Len()
	for fromEnd != toEnd && min(fromEnd, toEnd) > 0 && from.At(fromEnd-1).Equal(to.At(toEnd-1)) {
		fromEnd, toEnd = fromEnd-1, toEnd-1
	}
	pathOf := func(index int) string { return path + "/" + strconv.Itoa(index) }
	paired := min(fromEnd, toEnd)
	for i := range paired {
		patch = diff(patch, pathOf(i), from.At(i), to.At(i))
	}
	// From the end, so that a removal does not shift the next one's index.
	for i := fromEnd - 1; i >= paired; i-- {
		patch = append(patch, Operation{Op: "remove", Path: pathOf(i)})
	}
	for i := paired; i < toEnd; i++ {
		patch = append(patch, Operation{"add", pathOf(i), to.At(i)})
	}
	return patch
}
