package fastcel

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Value is a CEL value that is read in place, where it comes from JSON. The zero Value is a failure.
type Value struct {
	json jsondoc.Value
	// boxed is nil for the JSON value itself, or else a ref.Val, a *list, an *object, memberName, present or holding.
	boxed any
}

type (
	// memberName stands for the key under which the JSON value lies.
	memberName struct{}
	// present stands for an optional that holds the JSON value.
	present struct{}
	// list is a list that an expression built. It is never changed.
	list struct {
		items []Value
		// seam is where the two sides of a concatenation meet, or 0.
		seam int
	}
)

// JSON returns what the reference sees in an unstructured object. An absent value is null.
func JSON(v jsondoc.Value) Value {
	if v.Kind() == jsondoc.Absent {
		return Of(types.NullValue)
	}
	return Value{json: v}
}

// Of returns one of cel-go's values.
func Of(v ref.Val) Value {
	if types.IsError(v) {
		return Value{}
	}
	return Value{boxed: v}
}

func textValue(text string) Value { return Value{boxed: types.String(text)} }

func intValue(n int) Value { return Value{boxed: types.Int(n)} }

func listValue(items []Value) Value { return Value{boxed: &list{items: items}} }

func (v Value) failed() bool { return v.boxed == nil && v.json.Kind() == jsondoc.Absent }

func (v Value) is(kind jsondoc.Kind) bool { return v.boxed == nil && v.json.Kind() == kind }

func (v Value) isNull() bool {
	_, null := v.boxed.(types.Null)
	return null || v.is(jsondoc.Null)
}

func (v Value) text() (string, bool) {
	switch boxed := v.boxed.(type) {
	case nil:
		return v.json.Text(), v.json.Kind() == jsondoc.String
	case types.String:
		return string(boxed), true
	case memberName:
		return v.json.Key(), true
	default:
		return "", false
	}
}

func (v Value) int() (int64, bool) {
	if n, ok := v.boxed.(types.Int); ok {
		return int64(n), true
	}
	return v.json.Int(), v.is(jsondoc.Int)
}

// count returns the length of a JSON array or a *list, which item then reads.
func (v Value) count() (int, bool) {
	if built, ok := v.boxed.(*list); ok {
		return len(built.items), true
	}
	return v.json.Len(), v.is(jsondoc.Array)
}

func (v Value) item(i int) Value {
	if built, ok := v.boxed.(*list); ok {
		return built.items[i]
	}
	return Value{json: v.json.At(i)}
}

// size is at least what the reference's cost model takes for the size: it counts bytes, not characters.
func (v Value) size() uint64 {
	if text, ok := v.text(); ok {
		return uint64(len(text))
	}
	switch boxed := v.boxed.(type) {
	case nil:
		return uint64(max(1, v.json.Len()))
	case *list:
		return uint64(len(boxed.items))
	case traits.Sizer:
		return uint64(boxed.Size().(types.Int))
	}
	if inner, state := v.unwrap(); state == yes {
		return inner.size()
	}
	return 1
}

// export returns the value as the reference holds it. Copying is charged for, to keep it in bounds.
func (r *Run) export(v Value) ref.Val {
	switch boxed := v.boxed.(type) {
	case nil:
		if v.failed() || !r.tryCharge(descendants(v.json)) {
			return types.NoSuchOverloadErr()
		}
		return types.DefaultTypeAdapter.NativeToValue(v.json.Untyped())
	case memberName:
		return types.String(v.json.Key())
	case present:
		return types.OptionalOf(r.export(Value{json: v.json}))
	case holding:
		return types.OptionalOf(r.export(boxed.Value))
	case *object:
		return r.exportObject(boxed)
	case *list:
		if boxed.seam > 0 {
			return r.exportList(boxed.items[:boxed.seam]).Add(r.exportList(boxed.items[boxed.seam:]))
		}
		return r.exportList(boxed.items)
	default:
		return boxed.(ref.Val)
	}
}

func (r *Run) exportList(items []Value) traits.Lister {
	var exported []ref.Val
	if r.tryCharge(uint64(len(items))) {
		exported = make([]ref.Val, len(items))
		for i, item := range items {
			exported[i] = r.export(item)
		}
	}
	return types.NewRefValList(types.DefaultTypeAdapter, exported)
}

func descendants(v jsondoc.Value) uint64 {
	var count uint64
	for i := range v.Len() {
		count += 1 + descendants(v.At(i))
	}
	return count
}

// truth is a value read as a condition.
type truth uint8

const (
	// neither is a failure, or a value that is not a boolean.
	neither truth = iota
	no
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func (t truth) not() truth { return [...]truth{neither, yes, no}[t] }

func (t truth) value() Value {
	if t == neither {
		return Value{}
	}
	return Value{boxed: types.Bool(t == yes)}
}

func (v Value) truth() truth {
	if holds, ok := v.boxed.(types.Bool); ok {
		return truthOf(bool(holds))
	}
	if v.is(jsondoc.Bool) {
		return truthOf(v.json.Bool())
	}
	return neither
}
