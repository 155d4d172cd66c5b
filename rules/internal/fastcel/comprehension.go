package fastcel

import (
	"fmt"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
)

const (
	// maxCopies limits how often unrolled loops, nested ones together, repeat their body.
	maxCopies = 64
	// levelsPerLoop are the accumulator and two loop variables.
	levelsPerLoop = 3
)

// comprehension recognises the common macros by their step, and runs them without an accumulator.
func (t *translation) comprehension(e ast.ComprehensionExpr) *node {
	if t.level+levelsPerLoop > maxLevel {
		return t.unsupported()
	}
	t.fixedCost += loopCost
	over := t.compile(e.IterRange())
	// No expression can spell this name, so the step is a macro's.
	if e.AccuVar() != parser.HiddenAccumulatorName {
		return t.fold(e, over)
	}
	step := e.LoopStep()
	var filter ast.Expr
	if isCall(step, operators.Conditional) {
		filter, step = step.AsCall().Args()[0], step.AsCall().Args()[1]
	}
	switch {
	case isCall(step, operators.LogicalAnd):
		return t.quantifier(e, over, step.AsCall().Args()[1], no)
	case isCall(step, operators.LogicalOr):
		return t.quantifier(e, over, step.AsCall().Args()[1], yes)
	case isCall(step, operators.Add) && e.AccuInit().Kind() == ast.ListKind:
		return t.collection(e, over, filter, step.AsCall().Args()[1].AsList().Elements()[0])
	case isCall(step, operators.Add):
		return t.existsOne(e, over, filter)
	default:
		return t.fold(e, over)
	}
}

// quantifier is all() when no decides, and exists() when yes does.
func (t *translation) quantifier(e ast.ComprehensionExpr, over *node, predicate ast.Expr, decides truth) *node {
	if count, known := over.value.count(); known && !e.HasIterVar2() && count*t.copies <= maxCopies {
		return t.junction(decides, t.unroll(e.IterVar(), over, predicate, decides))
	}
	l, body := t.loop(e, predicate)
	holds := body[0]
	return t.add(fmt.Sprint("quantifier ", decides, l), &node{binds: l.binds(), decide: func(r *Run) truth {
		result := decides.not()
		iterable := l.each(r, over.eval(r), func() bool {
			if result == decides {
				// Only a map goes on after the verdict, for its cost.
				holds.test(r)
			} else if outcome := holds.test(r); outcome != decides.not() {
				result = outcome
			}
			return result != decides
		})
		if !iterable {
			return neither
		}
		return result
	}}, over, holds)
}

// unroll compiles the body once for each item of a constant list, so that more of it is constant.
func (t *translation) unroll(name string, over *node, body ast.Expr, decides truth) (terms []term) {
	count, _ := over.value.count()
	outer := t.copies
	t.copies *= count
	for i := range count {
		t.fixedCost += stepCost
		t.locals = append(t.locals, local{name, t.add(fmt.Sprint("item ", i), constantNode(over.value.item(i)), over)})
		terms = append(terms, t.terms(body, decides)...)
		t.locals = t.locals[:len(t.locals)-1]
	}
	t.copies = outer
	return terms
}

// collection is map(), filter() and transformList(). Like the reference, it goes on after a failure.
func (t *translation) collection(e ast.ComprehensionExpr, over *node, filter, transform ast.Expr) *node {
	l, body := t.loop(e, filter, transform)
	l.fixedCost += appendCost
	keeps, item := body[0], body[1]
	return t.add(fmt.Sprint("collection ", l), &node{binds: l.binds(), compute: func(r *Run) Value {
		var items []Value
		failed := false
		iterable := l.each(r, over.eval(r), func() bool {
			switch keeps.test(r) {
			case yes:
				v := item.eval(r)
				items, failed = append(items, v), failed || v.failed()
			case neither:
				failed = true
			default:
			}
			return true
		})
		if failed || !iterable {
			return Value{}
		}
		return listValue(items)
	}}, over, keeps, item)
}

func (t *translation) existsOne(e ast.ComprehensionExpr, over *node, predicate ast.Expr) *node {
	l, body := t.loop(e, predicate)
	holds := body[0]
	return t.add(fmt.Sprint("one ", l), &node{binds: l.binds(), decide: func(r *Run) truth {
		var counts [yes + 1]int
		iterable := l.each(r, over.eval(r), func() bool {
			counts[holds.test(r)]++
			return true
		})
		if !iterable || counts[neither] > 0 {
			return neither
		}
		return truthOf(counts[yes] == 1)
	}}, over, holds)
}

// fold is any other comprehension whose condition is fixed: one that builds a map, or one that
// only names a value, as optMap() and sortBy() do.
func (t *translation) fold(e ast.ComprehensionExpr, over *node) *node {
	runs := e.LoopCondition().AsLiteral()
	if runs == nil {
		return t.unsupported()
	}
	initial, outer := t.compile(e.AccuInit()), t.level
	accumulator := t.declare(e.AccuVar())
	l, body := t.loop(e, e.LoopStep())
	step, result := body[0], t.compile(e.Result())
	t.undeclare(outer)
	named := e.AccuVar() != parser.HiddenAccumulatorName
	n := &node{binds: accumulator.bit() | l.binds(), compute: func(r *Run) Value {
		items, start := over.eval(r), initial.eval(r)
		// The reference makes an empty accumulator mutable, which shows if an expression can name it.
		if named && isEmptyContainer(start) {
			return r.giveUp()
		}
		saved := r.bound[accumulator]
		defer func() { r.bound[accumulator] = saved }()
		r.bind(accumulator, start)
		iterable := l.each(r, items, func() bool {
			if runs == types.True {
				r.bind(accumulator, step.eval(r))
			}
			return true
		})
		if !iterable {
			return Value{}
		}
		return result.eval(r)
	}}
	return t.add(fmt.Sprint("fold ", runs, named, l), n, over, initial, step, result)
}
