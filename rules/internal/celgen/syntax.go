package celgen

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/common/types"
)

func localName(depth int) string { return fmt.Sprintf("x%d_", depth) }

// Loops reports whether generated text has a macro, and so may depend on the order of a map.
func Loops(text string) bool { return strings.Contains(text, localName(0)) }

// syntax writes what is not a function call: macros, selections and literals with computed parts.
func (g *Generator) syntax(want *types.Type, depth int) string {
	roll := g.random.IntN(6)
	switch {
	case roll == 0:
		return fmt.Sprintf("(%s ? %s : %s)", g.Expression(types.BoolType, depth), g.Expression(want, depth), g.Expression(want, depth))
	case want.Kind() == types.BoolKind:
		return g.condition(depth)
	case want.Kind() == types.ListKind:
		return g.list(want, depth)
	case want.Kind() == types.MapKind:
		return g.mapping(want, depth)
	case isOptional(want) && roll < 3:
		held := g.Type()
		source := g.Expression(types.NewOptionalType(held), depth)
		if roll == 1 {
			return fmt.Sprintf("(%s).optMap(%s)", source, g.body([]*types.Type{held}, depth, want.Parameters()[0]))
		}
		return fmt.Sprintf("(%s).optFlatMap(%s)", source, g.body([]*types.Type{held}, depth, want))
	case isOptional(want):
		return g.container(depth) + ".?" + g.field() + pick(g.random, "", "", "."+g.field(), "[0]", "[?1]")
	case roll == 1 || want.Kind() == types.DynKind:
		return "dyn(" + g.container(depth) + "." + g.field() + ")"
	default:
		return g.call(want, depth)
	}
}

func (g *Generator) container(depth int) string {
	object := types.NewMapType(types.StringType, types.DynType)
	return "(" + g.Expression(pick(g.random, object, object, types.DynType, types.NewOptionalType(object)), depth) + ")"
}

func (g *Generator) condition(depth int) string {
	binary := func(operator string, left, right *types.Type) string {
		return fmt.Sprintf("(%s %s %s)", g.Expression(left, depth), operator, g.Expression(right, depth))
	}
	operand := g.Type()
	switch g.random.IntN(8) {
	case 0:
		return "has(" + g.container(depth) + pick(g.random, ".", ".", ".?m.", ".m.") + g.field() + ")"
	case 1, 2:
		return binary(pick(g.random, "&&", "||"), types.BoolType, types.BoolType)
	case 3:
		return binary(pick(g.random, "==", "!="), operand, operand)
	case 4:
		return binary("in", operand, types.NewListType(operand))
	case 5:
		return g.macro(pick(g.random, "all", "exists", "existsOne"), 2, depth, types.BoolType)
	default:
		return g.macro(pick(g.random, "all", "exists", "exists_one"), 1, depth, types.BoolType)
	}
}

func (g *Generator) list(want *types.Type, depth int) string {
	item := want.Parameters()[0]
	switch g.random.IntN(8) {
	case 0:
		return g.macro("map", 1, depth, item)
	case 1:
		return g.macro("map", 1, depth, types.BoolType, item)
	case 2:
		return g.macro("transformList", 2, depth, pick(g.random, []*types.Type{item}, []*types.Type{types.BoolType, item})...)
	case 3:
		return fmt.Sprintf("(%s).filter(%s)", g.Expression(want, depth), g.body([]*types.Type{item}, depth, types.BoolType))
	case 4:
		return fmt.Sprintf("(%s).sortBy(%s)", g.Expression(want, depth), g.body([]*types.Type{item}, depth, types.StringType))
	case 5:
		return fmt.Sprintf("(%s + %s)", g.Expression(want, depth), g.Expression(want, depth))
	default:
		return g.listLiteral(item, depth)
	}
}

func (g *Generator) listLiteral(item *types.Type, depth int) string {
	var items []string
	for range g.random.IntN(4) {
		mark, text := g.entry(item, depth)
		items = append(items, mark+text)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func (g *Generator) mapping(want *types.Type, depth int) string {
	switch g.random.IntN(4) {
	case 0:
		return "dyn(" + g.macro("transformMap", 2, depth, types.BoolType, want.Parameters()[1]) + ")"
	case 1:
		return g.macro("transformMapEntry", 2, depth, want)
	default:
		return g.mapLiteral(want, depth)
	}
}

func (g *Generator) mapLiteral(want *types.Type, depth int) string {
	var entries []string
	for range g.random.IntN(3) {
		key := g.Expression(want.Parameters()[0], depth)
		if want.Parameters()[0] == types.StringType && g.random.IntN(2) == 0 {
			key = "'" + g.field() + "'"
		}
		mark, text := g.entry(want.Parameters()[1], depth)
		entries = append(entries, mark+key+": "+text)
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

// entry writes a part of a literal. Kubernetes wants all parts to have exactly one type.
func (g *Generator) entry(want *types.Type, depth int) (mark, text string) {
	if depth > 0 && g.random.IntN(8) == 0 {
		// cel-go's checker panics on an optional part whose type is dyn.
		return "?", "(" + g.Expression(types.NewOptionalType(want), depth) + ").or(optional.none())"
	}
	if depth == 0 && len(want.Parameters()) == 0 && g.random.IntN(8) > 0 {
		return "", g.literal(want)
	}
	return "", "dyn(" + g.Expression(want, depth) + ")"
}

// macro loops over a random list or map with one or two variables.
func (g *Generator) macro(name string, variables, depth int, parts ...*types.Type) string {
	item := g.Type()
	over, declared := types.NewListType(item), []*types.Type{types.IntType, item}[2-variables:]
	if g.random.IntN(4) == 0 {
		over, declared = types.NewMapType(types.StringType, item), []*types.Type{types.StringType, item}[:variables]
	}
	return fmt.Sprintf("(%s).%s(%s)", g.Expression(over, depth), name, g.body(declared, depth, parts...))
}

func (g *Generator) body(variables []*types.Type, depth int, parts ...*types.Type) string {
	outer := len(g.locals)
	var args []string
	for _, variable := range variables {
		name := localName(len(g.locals))
		if outer > 0 && len(args) == 0 && g.random.IntN(10) == 0 {
			name = localName(outer - 1)
		}
		args, g.locals = append(args, name), append(g.locals, typed{name, variable})
	}
	for _, part := range parts {
		args = append(args, g.Expression(part, depth))
	}
	g.locals = g.locals[:outer]
	return strings.Join(args, ", ")
}
