package fastcel

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// qualifier is a.b or a[b], or an optional form of them.
type qualifier struct {
	key      *node
	optional bool
	// unwraps says that an optional operand is looked into. The reference does that at the start of
	// a chain of qualifiers and after a question mark, but not for an optional that it meets midway.
	unwraps bool
}

func (t *translation) selection(e ast.SelectExpr) *node {
	t.fixedCost += qualifierCost
	if t.selectsVariable(e) {
		return t.variable(e)
	}
	if e.IsTestOnly() {
		return t.presence(e, unwraps(e.Operand()))
	}
	key := t.compiler.literal(types.String(e.FieldName()))
	return t.qualify(t.compile(e.Operand()), qualifier{key: key, unwraps: unwraps(e.Operand())})
}

func (t *translation) index(operand, key ast.Expr, optional bool) *node {
	t.fixedCost += qualifierCost + readCost
	return t.qualify(t.compile(operand), qualifier{t.attribute(key), optional, unwraps(operand)})
}

// attribute compiles an index or a branch of a conditional. There the reference may leave
// has() of an optional as an optional, so that gives up.
func (t *translation) attribute(e ast.Expr) *node {
	if e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly() && !t.selectsVariable(e.AsSelect()) {
		t.fixedCost += qualifierCost
		return t.presence(e.AsSelect(), false)
	}
	return t.compile(e)
}

// chain follows qualifiers back to what they start from, and reports whether any has a question mark.
func chain(e ast.Expr) (start ast.Expr, optional bool) {
	switch {
	case e.Kind() == ast.SelectKind:
		return chain(e.AsSelect().Operand())
	case isCall(e, operators.Index), isCall(e, operators.OptIndex), isCall(e, operators.OptSelect):
		start, optional = chain(e.AsCall().Args()[0])
		return start, optional || !isCall(e, operators.Index)
	default:
		return e, false
	}
}

// unwraps reports whether an operand starts a chain, or continues one that has a question mark.
// A conditional starts none: each of its branches may be the middle of one.
func unwraps(operand ast.Expr) bool {
	start, optional := chain(operand)
	return optional || start.ID() == operand.ID() && !isCall(start, operators.Conditional)
}

// field is a qualifier with a constant name and no question mark.
type field struct {
	name jsondoc.Name
	qualifier
}

func (t *translation) qualify(operand *node, q qualifier) *node {
	n := &node{}
	text, fixed := q.key.value.text()
	switch name := jsondoc.NameOf(text); {
	case !fixed || q.optional:
		n.compute = func(r *Run) Value { return q.apply(r, operand.eval(r)) }
	case operand.access == bound:
		n.access, n.path = bound, append(slices.Clip(operand.path), field{name, q})
	default:
		n.compute = func(r *Run) Value {
			v := operand.eval(r)
			if v.is(jsondoc.Object) {
				return Value{json: v.json.Named(name)}
			}
			return q.apply(r, v)
		}
	}
	return t.add(fmt.Sprint("qualify ", q.optional, q.unwraps), n, operand, q.key)
}

func (t *translation) presence(e ast.SelectExpr, unwraps bool) *node {
	// The reference refunds a read that it never charged here, so its cost can wrap around.
	if start, _ := chain(e.Operand()); isCall(start, operators.Conditional) {
		return t.unsupported()
	}
	operand := t.compile(e.Operand())
	q := qualifier{key: t.compiler.literal(types.String(e.FieldName())), unwraps: unwraps}
	name := jsondoc.NameOf(e.FieldName())
	return t.add(fmt.Sprint("has ", unwraps), &node{decide: func(r *Run) truth {
		v := operand.eval(r)
		if v.is(jsondoc.Object) {
			return truthOf(v.json.Named(name).Kind() != jsondoc.Absent)
		}
		_, found, _ := q.find(r, v)
		return found
	}}, operand, q.key)
}

func (q qualifier) apply(r *Run, operand Value) Value {
	member, found, wrapped := q.find(r, operand)
	switch {
	case found == neither || !q.optional && !wrapped:
		return member
	case found == yes:
		return r.some(member)
	default:
		return Of(types.OptionalNone)
	}
}

// find looks the key up, and also reports whether the operand was an optional.
func (q qualifier) find(r *Run, operand Value) (member Value, found truth, wrapped bool) {
	inner, held := operand.unwrap()
	switch {
	case operand.failed():
		return Value{}, neither, false
	case held == neither:
		inner = operand
	case !q.unwraps:
		return r.giveUp(), neither, true
	case held == no:
		return Value{}, no, true
	}
	member, found = r.lookUp(inner, q.key.eval(r))
	return member, found, held == yes
}

// lookUp finds nothing in a scalar, but fails on a key that the container cannot have.
func (r *Run) lookUp(container, key Value) (Value, truth) {
	if name, ok := key.text(); ok && container.is(jsondoc.Object) {
		member := Value{json: container.json.Member(name)}
		return member, truthOf(!member.failed())
	}
	exported := r.export(key)
	switch exported.(type) {
	case types.String, types.Int, types.Uint, types.Double, types.Bool:
	default:
		return Value{}, neither
	}
	if count, ok := container.count(); ok {
		i, found := position(exported, count)
		if found != yes {
			return Value{}, found
		}
		return container.item(i), yes
	}
	return r.lookUpForeign(container, exported)
}

func (r *Run) lookUpForeign(container Value, key ref.Val) (Value, truth) {
	var member ref.Val
	switch foreign := container.boxed.(type) {
	case traits.Mapper:
		var found bool
		if member, found = foreign.Find(key); !found && !types.IsError(member) {
			return Value{}, no
		}
	case traits.Lister:
		if _, found := position(key, int(container.size())); found != yes {
			return Value{}, found
		}
		member = foreign.Get(key)
	case traits.Indexer, *object:
		return r.giveUp(), neither
	default:
		return Value{}, no
	}
	if types.IsError(member) {
		return r.giveUp(), neither
	}
	return Of(member), yes
}

func position(key ref.Val, count int) (int, truth) {
	i, err := types.IndexOrError(key)
	if err != nil {
		return 0, neither
	}
	return i, truthOf(0 <= i && i < count)
}
