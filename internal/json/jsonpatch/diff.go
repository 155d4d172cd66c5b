// Package jsonpatch writes and applies RFC 6902 patches.
package jsonpatch

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Operation is one step of a patch.
type Operation struct {
	Op, Path, From string
	Value          jsondoc.Value
}

// Read takes the operations out of a parsed patch.
func Read(patch jsondoc.Value) []Operation {
	operations := make([]Operation, patch.Len())
	for i, each := range patch.Children() {
		operations[i] = Operation{each.Member("op").Text(), each.Member("path").Text(), each.Member("from").Text(), each.Member("value")}
	}
	return operations
}

// Text writes what Diff gave. It leaves the value out of a removal, and keeps a null that is set.
func Text(operations []Operation) string {
	const usualBytes = 128
	text := append(make([]byte, 0, usualBytes*(len(operations)+1)), '[')
	for i, o := range operations {
		if i > 0 {
			text = append(text, ',')
		}
		text = jsondoc.AppendString(append(text, `{"op":`...), o.Op)
		text = jsondoc.AppendString(append(text, `,"path":`...), o.Path)
		if o.Value.Kind() != jsondoc.Absent {
			text = o.Value.AppendJSON(append(text, `,"value":`...))
		}
		text = append(text, '}')
	}
	return string(append(text, ']'))
}

// Diff returns operations that apply in order. Every path's parent exists when its turn comes,
// which an API server requires. Between a document and an edit of it, it reads only what was edited.
func Diff(from, to jsondoc.Value) []Operation {
	var d differ
	if !from.Shares(to) {
		d.diff(from, to)
	}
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
	d.patch = append(d.patch, Operation{Op: op, Path: string(d.path), Value: value})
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

// diffObjects goes by key, so that the patch does not depend on how the object was edited.
func (d *differ) diffObjects(from, to jsondoc.Value) {
	for i, member := range from.Children() {
		if kept := to.Twin(i, member); kept.Kind() == jsondoc.Absent {
			d.diffAt(member.Key(), member, kept)
		}
	}
	const usualChanges = 8
	changed := make([]jsondoc.Value, 0, usualChanges)
	for i, member := range to.Children() {
		if !member.Shares(from.Twin(i, member)) {
			changed = append(changed, member)
		}
	}
	slices.SortFunc(changed, func(a, b jsondoc.Value) int { return strings.Compare(a.Key(), b.Key()) })
	for _, member := range changed {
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
		if !from.At(i).Shares(to.At(i)) {
			d.diffAt(strconv.Itoa(i), from.At(i), to.At(i))
		}
	}
	// From the end, so that a removal does not shift the next one's index.
	for i := fromEnd - 1; i >= paired; i-- {
		d.diffAt(strconv.Itoa(i), from.At(i), jsondoc.Value{})
	}
	for i := paired; i < toEnd; i++ {
		d.diffAt(strconv.Itoa(i), jsondoc.Value{}, to.At(i))
	}
}
