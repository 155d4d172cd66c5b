package fastcel

import (
	"fmt"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
)

// term is an operand of && or ||, with the value by which it decides the whole.
type term struct {
	*node
	decides truth
}

// logic compiles a tree of &&, || and ! to as few junctions as it can.
func (t *translation) logic(e ast.Expr) *node {
	decides := no
	inner := e
	for ; isCall(inner, operators.LogicalNot); inner = inner.AsCall().Args()[0] {
		decides = decides.not()
	}
	if isCall(inner, operators.LogicalOr) {
		decides = decides.not()
	}
	return t.junction(decides, t.terms(e, decides))
}

// terms lists, in order, the conditions any of which can give e the deciding value.
func (t *translation) terms(e ast.Expr, decides truth) []term {
	switch {
	case isCall(e, operators.LogicalNot):
		t.fixedCost += callCost
		return t.terms(e.AsCall().Args()[0], decides.not())
	case decides == no && isCall(e, operators.LogicalAnd), decides == yes && isCall(e, operators.LogicalOr):
		var terms []term
		for _, operand := range e.AsCall().Args() {
			terms = append(terms, t.terms(operand, decides)...)
		}
		return terms
	default:
		return []term{{t.compile(e), decides}}
	}
}

// junction is && when no decides, and || when yes does. A deciding term outweighs a failed one.
func (t *translation) junction(decides truth, terms []term) *node {
	var open []term
	var operands []*node
	operation := fmt.Sprint("junction ", decides)
	for _, term := range terms {
		known := term.value.truth()
		if known != term.decides.not() {
			open, operands, operation = append(open, term), append(operands, term.node), fmt.Sprint(operation, term.decides)
		}
		// Terms before a deciding constant stay, since the reference pays for them.
		if known == term.decides {
			break
		}
	}
	otherwise := decides.not()
	n := &node{decides: decides, decide: func(r *Run) truth {
		result := otherwise
		for _, term := range open {
			switch term.test(r) {
			case term.decides:
				return decides
			case neither:
				result = neither
			default:
			}
		}
		return result
	}}
	if len(open) > 0 {
		n.first = open[0]
	}
	return t.add(operation, n, operands...)
}

func (t *translation) conditional(args []ast.Expr) *node {
	condition := t.compile(args[0])
	switch condition.value.truth() {
	case yes:
		return t.attribute(args[1])
	case no:
		return t.attribute(args[2])
	default:
	}
	then, otherwise := t.attribute(args[1]), t.attribute(args[2])
	return t.add("conditional", &node{compute: func(r *Run) Value {
		switch condition.test(r) {
		case yes:
			return then.eval(r)
		case no:
			return otherwise.eval(r)
		default:
			return Value{}
		}
	}}, condition, then, otherwise)
}
