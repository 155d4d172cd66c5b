package fastcel

import (
	"math"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// membership is the operator "in".
func membership(element, container *node) *node {
	return &node{decide: func(r *Run) truth {
		needle, haystack := element.eval(r), container.eval(r)
		if container.access == constant && !hashesAsItCompares(needle, haystack) {
			return r.giveUp().truth()
		}
		if !r.tryCharge(haystack.size()) || needle.failed() || haystack.failed() {
			return neither
		}
		return r.contains(haystack, needle)
	}}
}

// hashesAsItCompares reports whether it makes no difference that the reference turns a constant
// list into a hash set: that rounds large numbers, cannot hash bytes, and if empty ignores an error.
func hashesAsItCompares(needle, haystack Value) bool {
	const exactInFloat = 1 << 53
	if needle.failed() {
		count, isList := haystack.count()
		return isList && count > 0
	}
	switch boxed := needle.boxed.(type) {
	case nil:
		return math.Abs(float64(needle.json.Int())+needle.json.Float()) < exactInFloat
	case types.Int:
		return math.Abs(float64(boxed)) < exactInFloat
	case types.Uint:
		return boxed < exactInFloat
	case types.Double:
		return math.Abs(float64(boxed)) < exactInFloat
	case types.String, types.Bool, types.Null, memberName, *list:
		return true
	default:
		return false
	}
}

func (r *Run) contains(haystack, needle Value) truth {
	name, isText := needle.text()
	if haystack.is(jsondoc.Object) {
		return truthOf(isText && haystack.json.Member(name).Kind() != jsondoc.Absent)
	}
	_, isInt := needle.int()
	if count, ok := haystack.count(); ok && (isText || isInt || needle.boxed == nil) {
		for i := range count {
			if r.equal(needle, haystack.item(i)) == yes {
				return yes
			}
		}
		return no
	}
	exported := r.export(haystack)
	if !exported.Type().HasTrait(traits.ContainerType) {
		return neither
	}
	return Of(exported.(traits.Container).Contains(r.export(needle))).truth()
}
