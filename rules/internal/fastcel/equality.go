package fastcel

import (
	"github.com/google/cel-go/common/types"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// equality is == when ifEqual is yes, and != when it is no.
func equality(left, right *node, ifEqual truth) *node {
	ifNot := ifEqual.not()
	outcome := func(equal bool) truth {
		if equal {
			return ifEqual
		}
		return ifNot
	}
	compare := func(r *Run, a, b Value) truth {
		// Two integers or two strings are the usual case.
		if n, ok := a.int(); ok {
			if other, ok := b.int(); ok {
				return outcome(n == other)
			}
		}
		if text, ok := a.text(); ok {
			if other, ok := b.text(); ok {
				r.cost += uint64(min(len(text), len(other))) / bytesPerUnit
				return outcome(text == other)
			}
		}
		r.cost += min(a.size(), b.size()) / bytesPerUnit
		if a.failed() || b.failed() {
			return neither
		}
		switch result := r.equal(a, b); {
		case result == yes:
			return ifEqual
		case result == neither && ifEqual == yes:
			return neither
		default:
			// To the reference, values that cannot be compared are unequal.
			return ifNot
		}
	}
	if want, ok := right.value.text(); ok {
		cost := uint64(len(want)) / bytesPerUnit
		return &node{decide: func(r *Run) truth {
			v := left.eval(r)
			text, ok := v.text()
			if !ok {
				return compare(r, v, right.value)
			}
			r.cost += cost
			return outcome(text == want)
		}}
	}
	if want := right.value.truth(); want != neither {
		return &node{decide: func(r *Run) truth {
			v := left.eval(r)
			if got := v.truth(); got != neither {
				return outcome(got == want)
			}
			return compare(r, v, right.value)
		}}
	}
	return &node{decide: func(r *Run) truth { return compare(r, left.eval(r), right.eval(r)) }}
}

// equal compares values that have not failed.
func (r *Run) equal(a, b Value) truth {
	if text, ok := a.text(); ok {
		other, ok := b.text()
		return truthOf(ok && text == other)
	}
	if n, ok := a.int(); ok {
		if other, ok := b.int(); ok {
			return truthOf(n == other)
		}
	}
	switch {
	case a.isNull() || b.isNull():
		return truthOf(a.isNull() && b.isNull())
	case a.boxed == nil && b.boxed == nil:
		return truthOf(sameJSON(a.json, b.json))
	default:
		return Of(types.Equal(r.export(a), r.export(b))).truth()
	}
}

// sameJSON differs from jsondoc's Equal in that 1 is 1.0.
func sameJSON(a, b jsondoc.Value) bool {
	switch kind := a.Kind(); {
	case kind == jsondoc.Int && b.Kind() == jsondoc.Float:
		return types.Int(a.Int()).Equal(types.Double(b.Float())) == types.True
	case kind == jsondoc.Float && b.Kind() == jsondoc.Int:
		return sameJSON(b, a)
	case kind != b.Kind() || a.Len() != b.Len():
		return false
	case kind == jsondoc.Float:
		return a.Float() == b.Float()
	case kind < jsondoc.Array:
		return a.Equal(b)
	}
	for i := range a.Len() {
		child, twin := a.At(i), b.At(i)
		if a.Kind() == jsondoc.Object {
			twin = b.Member(child.Key())
		}
		if !sameJSON(child, twin) {
			return false
		}
	}
	return true
}
