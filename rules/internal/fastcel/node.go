package fastcel

import (
	"context"
	"math/bits"

	"github.com/google/cel-go/common/types/traits"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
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

// access is how a node's value is had. Most of what runs is one of the cheap ways, which need no closure.
type access uint8

const (
	// computed calls the node's closure each time.
	computed access = iota
	// shared calls it once for each binding of the node's level.
	shared
	constant
	// bound reads a loop variable, and then the fields of its path.
	bound
)

// node is a subexpression. Equal subexpressions are one node, whichever policies they come from.
type node struct {
	access access
	// level is the last of needs.
	level level
	slot  int
	// A node is made with one of its two closures, and gets the other from it.
	compute func(*Run) Value
	decide  func(*Run) truth
	path    []field
	// value is that of a constant, and otherwise the zero Value.
	value Value
	// halves are the operands of a string concatenation.
	halves []*node
	// first is the first term of a junction, and decides is what the junction gives if a term decides.
	first   term
	decides truth

	id int
	// needs are the levels of the names that it reads, and binds those that it sets for its operands.
	needs, binds levels
	// foldedCost is what it took to find a constant.
	foldedCost uint64
	// costly says that it calls a function or loops, and so is worth remembering for one turn of a loop.
	costly, used bool
}

func (n *node) eval(r *Run) Value {
	switch n.access {
	case bound:
		v := r.bound[n.level].value
		for i := range n.path {
			if v.is(jsondoc.Object) {
				v.json = v.json.Named(n.path[i].name)
			} else {
				v = n.path[i].apply(r, v)
			}
		}
		return v
	case shared:
		// The reference shares nothing, so each reader pays the cost again.
		if m := r.cached(n); m != nil {
			r.cost += m.cost
			return m.value
		}
		return r.memoize(n)
	case constant:
		return n.value
	default:
		return n.compute(r)
	}
}

func (n *node) test(r *Run) truth {
	if n.access == computed {
		return n.decide(r)
	}
	return n.eval(r).truth()
}

func constantNode(v Value) *node { return &node{access: constant, value: v} }

func (c *Compiler) intern(key string, n *node, operands []*node) *node {
	if twin, found := c.nodes[key]; found {
		return twin
	}
	n.id = len(c.nodes)
	c.nodes[key] = n
	switch compute, decide := n.compute, n.decide; {
	case decide != nil:
		n.compute = func(r *Run) Value { return decide(r).value() }
	case compute != nil:
		n.decide = func(r *Run) truth { return compute(r).truth() }
	}
	for _, operand := range operands {
		n.needs |= operand.needs &^ n.binds
		n.costly = n.costly || operand.costly && operand.level > runLevel || n.binds != 0
	}
	if n.needs == 0 && n.access == computed {
		c.fold(n)
	}
	n.level = level(bits.Len32(uint32(n.needs)))
	for _, operand := range operands {
		c.use(operand, n.level > max(runLevel, operand.level))
	}
	return n
}

// fold evaluates a node that reads no name.
func (c *Compiler) fold(n *node) {
	r := c.folding
	r.begin(context.Background(), 0)
	v := func() Value {
		defer r.giveUpOnPanic()
		return n.compute(r)
	}()
	// Some of cel-go's lists fill a cache when read, so goroutines cannot share them.
	if _, foreign := v.boxed.(traits.Lister); foreign || r.exhausted() {
		n.needs = requestLevel.bit()
		return
	}
	*n = node{access: constant, value: v, id: n.id, foldedCost: r.cost}
}

// use notes one more reader of a node. With a second reader, or one in a loop that the node does
// not depend on, the node starts to remember its value.
func (c *Compiler) use(n *node, repeatedly bool) {
	if n.access == computed && (repeatedly || n.used && (n.level <= runLevel || n.costly)) {
		n.access, n.slot, n.halves = shared, c.machine.newSlot(), nil
	}
	n.used = true
}
