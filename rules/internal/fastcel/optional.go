package fastcel

import (
	"github.com/google/cel-go/common/types"
)

// unwrap opens an optional: yes with its value, no if it is empty, neither if v is no optional.
func (v Value) unwrap() (Value, truth) {
	switch boxed := v.boxed.(type) {
	case present:
		return Value{json: v.json}, yes
	case holding:
		return boxed.Value, yes
	case *types.Optional:
		if boxed.HasValue() {
			return Of(boxed.GetValue()), yes
		}
		return Value{}, no
	default:
		return Value{}, neither
	}
}

func (r *Run) some(v Value) Value {
	switch v.boxed.(type) {
	case nil:
		return Value{json: v.json, boxed: present{}}
	case *object, *list:
		return Value{boxed: holding{v}}
	default:
		return Of(types.OptionalOf(r.export(v)))
	}
}

func optionalOf(r *Run, v Value) (Value, bool) {
	if v.failed() {
		return v, true
	}
	return r.some(v), true
}

// AsOptional names a function that a library may declare, and no expression can spell. It must return an optional
// as it is, and put any other value in one.
const AsOptional = "@optional"

func asOptional(r *Run, v Value) (Value, bool) {
	if _, held := v.unwrap(); held != neither {
		return v, true
	}
	return optionalOf(r, v)
}

// alternative is or() and orValue(), which evaluate their argument only for an empty optional.
func alternative(optional, otherwise *node, opens bool) *node {
	return &node{compute: func(r *Run) Value {
		v := optional.eval(r)
		switch inner, held := v.unwrap(); {
		case held == no:
			return otherwise.eval(r)
		case held == neither || opens:
			return inner
		default:
			return v
		}
	}}
}

func hasValue(_ *Run, v Value) (Value, bool) {
	_, held := v.unwrap()
	return held.value(), held != neither
}

func optionalValue(_ *Run, v Value) (Value, bool) {
	inner, held := v.unwrap()
	return inner, held == yes
}
