// Package celgen makes random CEL expressions and objects, for tests that compare two evaluators.
package celgen

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// Generator writes expressions that mostly pass the type checker, and often fail when run.
type Generator struct {
	// Roots are expressions that give an object from Object, or null.
	Roots []string
	// Names are other expressions to use, of any type.
	Names []string

	random    *rand.Rand
	overloads []overload
	locals    []typed
	// earlier holds recent subexpressions, which are repeated so that they get shared.
	earlier []typed
}

type overload struct {
	function string
	*decls.OverloadDecl
}

type typed struct {
	text string
	*types.Type
}

// New returns a generator that calls every function of env, except the authorizer's.
func New(env *cel.Env, random *rand.Rand) *Generator {
	g := &Generator{random: random}
	functions := env.Functions()
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		_, isOperator := operators.FindReverse(name)
		if !isOperator && name != operators.Conditional && name != operators.OptIndex && strings.ContainsAny(name, "@_") || name == "in" {
			continue
		}
		for _, o := range functions[name].OverloadDecls() {
			if !strings.Contains(fmt.Sprint(o.ArgTypes()), "authorization") {
				g.overloads = append(g.overloads, overload{name, o})
			}
		}
	}
	return g
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// Type returns a random type.
func (g *Generator) Type() *types.Type {
	switch g.random.IntN(12) {
	case 0, 1:
		return types.NewListType(g.Type())
	case 2:
		return types.NewMapType(pick(g.random, types.StringType, types.StringType, types.IntType, types.DynType), g.Type())
	case 3:
		return types.NewOptionalType(g.Type())
	case 4:
		if result := pick(g.random, g.overloads...).ResultType(); len(result.Parameters()) == 0 && result.Kind() != types.TypeParamKind {
			return result
		}
	}
	return pick(g.random, types.BoolType, types.BoolType, types.StringType, types.StringType, types.IntType,
		types.DoubleType, types.UintType, types.DynType, types.DynType)
}

// Expression returns an expression of the wanted type, nested about depth deep.
func (g *Generator) Expression(want *types.Type, depth int) string {
	if g.random.IntN(10) == 0 && len(g.earlier) > 0 {
		for range 8 {
			if old := pick(g.random, g.earlier...); old.IsExactType(want) && g.inScope(old.text) {
				return old.text
			}
		}
	}
	text := g.fresh(want, depth)
	g.earlier = append(g.earlier[max(0, len(g.earlier)-60):], typed{text, want})
	return text
}

// Forget drops the earlier subexpressions that read a variable, before the next policy is written.
func (g *Generator) Forget() {
	g.earlier = slices.DeleteFunc(g.earlier, func(old typed) bool { return strings.Contains(old.text, "variables.") })
}

// inScope reports whether an expression is likely to name no loop variable that is undeclared.
func (g *Generator) inScope(text string) bool {
	return len(text) < 400 && !strings.Contains(text, localName(len(g.locals))) && !strings.Contains(text, localName(len(g.locals)+1))
}

func (g *Generator) fresh(want *types.Type, depth int) string {
	if depth <= 0 {
		return g.leaf(want)
	}
	switch roll := g.random.IntN(20); {
	case roll == 0 && g.random.IntN(2) == 0:
		return "dyn(" + g.Expression(g.Type(), depth-1) + ")"
	case want.Kind() == types.DynKind && roll < 10:
		return "dyn(" + g.Expression(g.Type(), depth) + ")"
	case roll < 3:
		return g.leaf(want)
	case roll < 10:
		return g.syntax(want, depth-1)
	default:
		return g.call(want, depth-1)
	}
}

// call picks an overload that returns the wanted type.
func (g *Generator) call(want *types.Type, depth int) string {
	for range 2000 {
		o, bound := pick(g.random, g.overloads...), map[string]*types.Type{}
		// Functions that can return anything, such as indexing, mostly fail and would crowd out the rest.
		if o.ResultType().Kind() == types.TypeParamKind && g.random.IntN(8) > 0 || !unify(o.ResultType(), want, bound) {
			continue
		}
		var args []string
		for _, parameter := range o.ArgTypes() {
			args = append(args, g.Expression(g.instantiate(parameter, bound), depth))
		}
		return formatCall(o, args)
	}
	return "dyn(null)"
}

func formatCall(o overload, args []string) string {
	symbol, isOperator := operators.FindReverse(o.function)
	switch {
	case o.function == operators.Conditional:
		return fmt.Sprintf("(%s ? %s : %s)", args[0], args[1], args[2])
	case o.function == operators.Index:
		return fmt.Sprintf("(%s)[%s]", args[0], args[1])
	case o.function == operators.OptIndex:
		return fmt.Sprintf("(%s)[?%s]", args[0], args[1])
	case isOperator && len(args) == 1:
		return fmt.Sprintf("%s(%s)", symbol, args[0])
	case isOperator:
		return fmt.Sprintf("(%s %s %s)", args[0], symbol, args[1])
	case o.IsMemberFunction():
		return fmt.Sprintf("(%s).%s(%s)", args[0], o.function, strings.Join(args[1:], ", "))
	default:
		return fmt.Sprintf("%s(%s)", o.function, strings.Join(args, ", "))
	}
}

func unify(declared, want *types.Type, bound map[string]*types.Type) bool {
	if declared.Kind() == types.TypeParamKind {
		bound[declared.TypeName()] = want
		return true
	}
	return declared.TypeName() == want.TypeName() && (declared.Kind() == types.TypeKind ||
		slices.EqualFunc(declared.Parameters(), want.Parameters(), func(a, b *types.Type) bool { return unify(a, b, bound) }))
}

func (g *Generator) instantiate(declared *types.Type, bound map[string]*types.Type) *types.Type {
	parameter := func(i int) *types.Type { return g.instantiate(declared.Parameters()[i], bound) }
	switch {
	case declared.Kind() == types.TypeParamKind:
		if bound[declared.TypeName()] == nil {
			bound[declared.TypeName()] = g.Type()
		}
		return bound[declared.TypeName()]
	case declared.Kind() == types.ListKind:
		return types.NewListType(parameter(0))
	case declared.Kind() == types.MapKind:
		return types.NewMapType(parameter(0), parameter(1))
	case isOptional(declared):
		return types.NewOptionalType(parameter(0))
	default:
		return declared
	}
}

func isOptional(t *types.Type) bool { return t.TypeName() == types.OptionalType.TypeName() }
