package fastcel

import (
	"context"
	"math/bits"

	"github.com/google/cel-go/common/types/traits"
)

// A level says how long a value lasts. Past runLevel comes one level for each loop variable in sight.
type level uint8

const (
	constantLevel level = iota
	requestLevel
	runLevel
	maxLevel level = 31
)

// levels is a set of levels, leaving out constantLevel.
type levels uint32

func (l level) bit() levels { return 1 << l >> 1 }

// node is a subexpression. Equal subexpressions are one node, whichever policies they come from.
type node struct {
	// A node is made with one of eval and test, and gets the other from it. Callers must look them
	// up at each call, since sharing replaces them.
	eval func(*Run) Value
	test func(*Run) truth

	id int
	// needs are the levels of the names that it reads, and binds those that it sets for its operands.
	needs, binds levels
	// constant is the value when needs is empty, and foldedCost what it took to find it.
	constant   Value
	foldedCost uint64
	// direct says that evaluating it is as quick as remembering it.
	direct bool
	used   bool
	// slot is where the reader of a variable keeps its value.
	slot int
	// halves are the operands of a string concatenation.
	halves []*node
}

func (n *node) level() level { return level(bits.Len32(uint32(n.needs))) }

func (n *node) isConstant() bool { return n.needs == 0 }

func constantNode(v Value) *node {
	n := &node{}
	n.becomeConstant(v)
	return n
}

func (n *node) becomeConstant(v Value) {
	asTruth := v.truth()
	n.constant, n.direct, n.halves = v, true, nil
	n.eval = func(*Run) Value { return v }
	n.test = func(*Run) truth { return asTruth }
}

func (c *Compiler) intern(key string, n *node, operands []*node) *node {
	if twin, found := c.nodes[key]; found {
		return twin
	}
	n.id = len(c.nodes)
	c.nodes[key] = n
	if test := n.test; n.eval == nil {
		n.eval = func(r *Run) Value { return test(r).value() }
	}
	if eval := n.eval; n.test == nil {
		n.test = func(r *Run) truth { return eval(r).truth() }
	}
	for _, operand := range operands {
		n.needs |= operand.needs &^ n.binds
	}
	if n.isConstant() && !n.direct {
		c.fold(n)
	}
	for _, operand := range operands {
		c.use(operand, n.level() > max(runLevel, operand.level()))
	}
	return n
}

// fold evaluates a node that reads no name.
func (c *Compiler) fold(n *node) {
	r := c.folding
	r.begin(context.Background(), 0)
	v := r.protect(n.eval)
	// Some of cel-go's lists fill a cache when read, so goroutines cannot share them.
	if _, foreign := v.boxed.(traits.Lister); foreign || r.exhausted() {
		n.needs = requestLevel.bit()
		return
	}
	n.becomeConstant(v)
	n.foldedCost = r.cost
}

// use notes one more reader of a node. With a second reader, or one in a loop that the node does
// not depend on, the node starts to remember its value.
func (c *Compiler) use(n *node, repeatedly bool) {
	if (n.used || repeatedly) && !n.direct {
		c.share(n)
	}
	n.used = true
}

func (c *Compiler) share(n *node) {
	slot, lasts, compute := c.machine.newSlot(), n.level(), n.eval
	n.direct, n.halves = true, nil
	// The reference shares nothing, so each reader pays the cost again.
	n.eval = func(r *Run) Value {
		if m := &r.memos[slot]; m.stamp == r.bound[lasts].stamp {
			r.cost += m.cost
			return m.value
		}
		return r.remember(slot, lasts, compute)
	}
	n.test = func(r *Run) truth {
		if m := &r.memos[slot]; m.stamp == r.bound[lasts].stamp {
			r.cost += m.cost
			return m.value.truth()
		}
		return r.remember(slot, lasts, compute).truth()
	}
}
