package fastcel

import (
	"fmt"

	"github.com/google/cel-go/common/ast"
)

// junction is && when no decides, and || when yes does. A deciding term outweighs a failed one.
func (t *translation) junction(decides truth, terms []*node) *node {
	var open []*node
	for _, term := range terms {
		known := term.constant.truth()
		if known != decides.not() {
			open = append(open, term)
		}
		// Terms before a deciding constant stay, since the reference pays for them.
		if known == decides {
			break
		}
	}
	otherwise := decides.not()
	return t.add(fmt.Sprint("junction ", decides), &node{test: func(r *Run) truth {
		result := otherwise
		for _, term := range open {
			switch term.test(r) {
			case decides:
				return decides
			case neither:
				result = neither
			default:
			}
		}
		return result
	}}, open...)
}

func negation(operand *node) *node {
	return &node{test: func(r *Run) truth { return operand.test(r).not() }}
}

func (t *translation) conditional(args []ast.Expr) *node {
	condition := t.compile(args[0])
	switch condition.constant.truth() {
	case yes:
		return t.attribute(args[1])
	case no:
		return t.attribute(args[2])
	default:
	}
	then, otherwise := t.attribute(args[1]), t.attribute(args[2])
	return t.add("conditional", &node{eval: func(r *Run) Value {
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
