package fastcel

import (
	"cmp"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// loop binds a comprehension's variables to each entry of a list or map.
type loop struct {
	// first and last are the levels of the variables: the same, if there is one.
	first, last level
	// fixedCost is the fixed cost of one turn.
	fixedCost uint64
}

// loop compiles the parts of a body with the loop variables in sight. A nil part is true.
func (t *translation) loop(e ast.ComprehensionExpr, parts ...ast.Expr) (loop, []*node) {
	outerLevel, outerWeight := t.level, t.fixedCost
	l := loop{first: t.declare(e.IterVar())}
	if e.HasIterVar2() {
		t.declare(e.IterVar2())
	}
	l.last = t.level
	body := make([]*node, len(parts))
	for i, part := range parts {
		if body[i] = t.compiler.literal(types.True); part != nil {
			body[i] = t.compile(part)
		}
	}
	t.undeclare(outerLevel)
	l.fixedCost, t.fixedCost = stepCost+t.fixedCost-outerWeight, outerWeight
	return l, body
}

func (l loop) binds() levels { return l.first.bit() | l.last.bit() }

// each reports whether the value can be looped over. A list stops when visit returns false.
// A map does not: the reference takes it in random order, and so may pay for every entry.
func (l loop) each(r *Run, over Value, visit func() bool) bool {
	// A variable's loops start from the lowest level, even when it is first read inside another loop.
	first, last := r.bound[l.first], r.bound[l.last]
	iterable := l.visitAll(r, over, visit)
	r.bound[l.first], r.bound[l.last] = first, last
	return iterable
}

func (l loop) visitAll(r *Run, over Value, visit func() bool) bool {
	if over.is(jsondoc.Object) {
		l.visitMembers(r, over.json, visit)
		return true
	}
	count, isList := over.count()
	if !isList {
		return l.visitForeign(r, over, visit)
	}
	for i := 0; i < count && r.step(l.fixedCost); i++ {
		if l.first != l.last {
			r.bind(l.first, intValue(i))
		}
		if r.bind(l.last, over.item(i)); !visit() {
			break
		}
	}
	return true
}

// visitMembers and visitForeign go by sorted key, so that a message is the same every time.
func (l loop) visitMembers(r *Run, object jsondoc.Value, visit func() bool) {
	const usualMembers = 16
	members := make([]jsondoc.Value, 0, usualMembers)
	for i := 0; i < object.Len() && !r.exhausted(); i++ {
		members = append(members, object.At(i))
	}
	slices.SortFunc(members, func(a, b jsondoc.Value) int { return cmp.Compare(a.Key(), b.Key()) })
	for i := 0; i < len(members) && r.step(l.fixedCost); i++ {
		l.bindEntry(r, Value{json: members[i], boxed: memberName{}}, Value{json: members[i]})
		visit()
	}
}

func (l loop) bindEntry(r *Run, key, v Value) {
	if r.bind(l.first, key); l.first != l.last {
		r.bind(l.last, v)
	}
}

func (l loop) visitForeign(r *Run, over Value, visit func() bool) bool {
	iterable, ok := over.boxed.(traits.Iterable)
	if !ok || !r.tryCharge(over.size()) {
		return false
	}
	items := make([]Value, 0, over.size())
	for iterator := iterable.Iterator(); iterator.HasNext() == types.True; {
		items = append(items, Of(iterator.Next()))
	}
	entries, isMap := over.boxed.(traits.Mapper)
	if !isMap {
		return l.visitAll(r, listValue(items), visit)
	}
	slices.SortStableFunc(items, func(a, b Value) int {
		aText, _ := a.text()
		bText, _ := b.text()
		aInt, _ := a.int()
		bInt, _ := b.int()
		return cmp.Or(cmp.Compare(aText, bText), cmp.Compare(aInt, bInt))
	})
	for i := 0; i < len(items) && r.step(l.fixedCost); i++ {
		v := Of(entries.Get(r.export(items[i])))
		if v.failed() {
			r.giveUp()
		}
		l.bindEntry(r, items[i], v)
		visit()
	}
	return true
}

func isEmptyContainer(v Value) bool {
	if count, ok := v.count(); ok || v.is(jsondoc.Object) {
		return count == 0
	}
	_, iterable := v.boxed.(traits.Iterable)
	return iterable && v.size() == 0
}
