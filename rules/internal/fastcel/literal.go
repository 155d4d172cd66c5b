package fastcel

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

func (c *Compiler) literal(v ref.Val) *node {
	return c.intern(fmt.Sprintf("literal %T %#v", v, v), constantNode(Of(v)), nil)
}

// entry evaluates one part of a literal: yes with its value, no if it is an empty optional
// behind a question mark, and neither if it fails.
func (n *node) entry(r *Run, optional bool) (Value, truth) {
	v := n.eval(r)
	if optional || v.failed() {
		return v.unwrap()
	}
	return v, yes
}

func (t *translation) list(e ast.ListExpr) *node {
	t.fixedCost += common.ListCreateBaseCost
	elements, optional := t.compileAll(e.Elements()), e.OptionalIndices()
	return t.add(fmt.Sprint("list ", optional), &node{compute: func(r *Run) Value {
		items := make([]Value, 0, len(elements))
		for i, element := range elements {
			switch item, state := element.entry(r, slices.Contains(optional, int32(i))); state {
			case neither:
				return Value{}
			case yes:
				items = append(items, item)
			default:
			}
		}
		return listValue(items)
	}}, elements...)
}

func (t *translation) mapping(e ast.MapExpr) *node {
	t.fixedCost += common.MapCreateBaseCost
	var keys, values []*node
	var optional []bool
	for _, untyped := range e.Entries() {
		entry := untyped.AsMapEntry()
		keys, values = append(keys, t.compile(entry.Key())), append(values, t.compile(entry.Value()))
		optional = append(optional, entry.IsOptional())
	}
	return t.add(fmt.Sprint("map ", optional), &node{compute: func(r *Run) Value {
		entries := make(map[ref.Val]ref.Val, len(keys))
		for i := range keys {
			key := r.export(keys[i].eval(r))
			if types.IsError(key) {
				return Value{}
			}
			// Other keys are hashed by address, which sharing and copying do not preserve.
			if !types.IsPrimitiveType(key) {
				return r.giveUp()
			}
			switch v, state := values[i].entry(r, optional[i]); state {
			case yes:
				entries[key] = r.export(v)
			case no:
				delete(entries, key)
			default:
				return Value{}
			}
		}
		return Of(types.NewRefValMap(types.DefaultTypeAdapter, entries))
	}}, slices.Concat(keys, values)...)
}
