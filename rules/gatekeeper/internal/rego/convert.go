package rego

import (
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// converter makes OPA's values of JSON. Unless it is nil, it keeps the containers that it has converted whole,
// which then serve any usage.
type converter map[jsondoc.Value]*ast.Term

// minShared is the length from which a container is worth keeping.
const minShared = 2

// convert may leave out the members that are not used.
func (c converter) convert(value jsondoc.Value, used *usage) *ast.Term {
	if used == nil {
		used = &usage{}
	}
	if c == nil || value.Len() < minShared {
		return c.build(value, used)
	}
	term := c[value]
	if term == nil {
		if term = c.build(value, used); used.whole {
			c[value] = term
		}
	}
	return term
}

func (c converter) build(value jsondoc.Value, used *usage) *ast.Term {
	switch value.Kind() {
	case jsondoc.Bool:
		return ast.InternedTerm(value.Bool())
	case jsondoc.Int:
		return ast.InternedTerm(value.Int())
	case jsondoc.Float:
		return ast.NewTerm(ast.Number(strconv.FormatFloat(value.Float(), 'f', -1, 64)))
	case jsondoc.String:
		return ast.StringTerm(value.Text())
	case jsondoc.Array:
		if !used.whole {
			used = used.each
		}
		items := make([]*ast.Term, value.Len())
		for i, item := range value.Children() {
			items[i] = c.convert(item, used)
		}
		return ast.ArrayTerm(items...)
	case jsondoc.Object:
		var few [8][2]*ast.Term
		return ast.ObjectTerm(c.appendMembers(few[:0], value, used)...)
	default:
		return ast.InternedNullTerm
	}
}

func (c converter) appendMembers(members [][2]*ast.Term, object jsondoc.Value, used *usage) [][2]*ast.Term {
	for _, member := range object.Children() {
		if below := used.member(member.Key()); below != nil {
			members = append(members, ast.Item(ast.InternedTerm(member.Key()), c.convert(member, below)))
		}
	}
	return members
}
