package fastcel

// concatenate adds two strings or two lists.
func concatenate(r *Run, a, b Value) (Value, bool) {
	if left, ok := a.text(); ok {
		right, ok := b.text()
		if !ok || !r.tryCharge(scanCost(uint64(len(left)+len(right)))) {
			return Value{}, false
		}
		return textValue(left + right), true
	}
	left, leftIsList := a.count()
	right, rightIsList := b.count()
	switch {
	case !leftIsList || !rightIsList:
		return Value{}, false
	case right == 0:
		return a, true
	case left == 0:
		return b, true
	case !r.tryCharge(uint64(left + right)):
		return Value{}, true
	}
	items := make([]Value, 0, left+right)
	for i := range left {
		items = append(items, a.item(i))
	}
	for i := range right {
		items = append(items, b.item(i))
	}
	return Value{boxed: &list{items: items, seam: left}}, true
}

// measure charges for a node and bounds the size of its value. It spares joining strings.
func (n *node) measure(r *Run) uint64 {
	if n.halves == nil {
		return n.eval(r).size()
	}
	size := n.halves[0].measure(r) + n.halves[1].measure(r)
	r.cost += scanCost(size)
	return max(size, 1)
}
