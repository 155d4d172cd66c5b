package fastcel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
)

// A shortcut does a hot function's usual case, and charges for it. It declines any other case,
// which then goes to the library.
type (
	unaryShortcut  func(r *Run, a Value) (result Value, done bool)
	binaryShortcut func(r *Run, a, b Value) (result Value, done bool)
)

var unaryShortcuts = map[string]unaryShortcut{
	overloads.Size:              size,
	overloads.TypeConvertString: toString,
	"lowerAscii":                recase('A', 'a'),
	"upperAscii":                recase('a', 'A'),
	"hasValue":                  hasValue,
	"optional.of":               optionalOf,
	AsOptional:                  asOptional,
	"value":                     optionalValue,
	"quantity":                  parseQuantity,
}

func isCall(e ast.Expr, function string) bool {
	return e.Kind() == ast.CallKind && e.AsCall().FunctionName() == function
}

func (t *translation) call(e ast.Expr) *node {
	name, args := e.AsCall().FunctionName(), e.AsCall().Args()
	if e.AsCall().IsMemberFunction() {
		args = append([]ast.Expr{e.AsCall().Target()}, args...)
	}
	switch name {
	case operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot:
		return t.logic(e)
	case operators.Conditional:
		return t.conditional(args)
	case operators.Index, operators.OptIndex, operators.OptSelect:
		return t.index(args[0], args[1], name != operators.Index)
	}
	if slices.Contains(t.excluded, name) {
		return t.unsupported()
	}
	t.fixedCost += callCost
	operands := t.compileAll(args)
	switch name {
	case overloads.TypeConvertDyn:
		return operands[0]
	case operators.Equals, operators.NotEquals:
		return t.add(name, equality(operands[0], operands[1], truthOf(name == operators.Equals)), operands...)
	case operators.In:
		return t.add(name, membership(operands[0], operands[1]), operands...)
	case "or", "orValue":
		return t.add(name, alternative(operands[0], operands[1], name == "orValue"), operands...)
	}
	f, bound := t.function(name, t.checked.GetOverloadIDs(e.ID()))
	if !bound {
		return t.unsupported()
	}
	f.freshReceiver = len(args) > 0 && makesQuantity(args[0])
	n := f.node(operands)
	n.costly = true
	return t.add(fmt.Sprint("call ", name, " ", f.overload, f.freshReceiver), n, operands...)
}

// suitsShortcut is false where the checker chose an overload for another type than the shortcut's.
// A dyn value can still be of the shortcut's type, and the reference then fails.
func (f *function) suitsShortcut() bool {
	switch f.name {
	case overloads.TypeConvertString:
		return f.overload == "" || f.overload == overloads.StringToString
	case "compareTo", "isLessThan", "isGreaterThan":
		return f.overload == "" || strings.HasPrefix(f.overload, "quantity_")
	default:
		return true
	}
}

func (f *function) node(operands []*node) *node {
	if shortcut := unaryShortcuts[f.name]; shortcut != nil && len(operands) == 1 && f.suitsShortcut() {
		operand := operands[0]
		return &node{compute: func(r *Run) Value {
			a := operand.eval(r)
			if result, done := shortcut(r, a); done {
				return result
			}
			return f.call(r, a)
		}}
	}
	if len(operands) == 2 && f.suitsShortcut() {
		if n := f.binaryNode(operands[0], operands[1]); n != nil {
			return n
		}
	}
	return &node{compute: func(r *Run) Value {
		args := make([]Value, len(operands))
		for i, operand := range operands {
			args[i] = operand.eval(r)
		}
		return f.call(r, args...)
	}}
}

// binaryNode returns nil for a function that has no shortcut.
func (f *function) binaryNode(left, right *node) *node {
	var shortcut binaryShortcut
	switch f.name {
	case overloads.Contains, overloads.StartsWith, overloads.EndsWith, overloads.Matches:
		return f.textTest(left, right)
	case operators.Add:
		shortcut = concatenate
	case operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		shortcut = orderInts(f.name)
	case "compareTo", "isLessThan", "isGreaterThan":
		shortcut = orderQuantities(f.name, f.freshReceiver, left, right)
	case "split":
		shortcut = split
	case "findAll":
		shortcut = findAll(right)
	default:
		return nil
	}
	n := &node{compute: func(r *Run) Value {
		a, b := left.eval(r), right.eval(r)
		if result, done := shortcut(r, a, b); done {
			return result
		}
		return f.call(r, a, b)
	}}
	if f.overload == overloads.AddString {
		n.halves = []*node{left, right}
	}
	return n
}
