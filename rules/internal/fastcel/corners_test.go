package fastcel_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

const handsOver = "hands over"

var cornerObject = fmt.Sprintf(`{"s": "abc", "i": 1, "d": 1.0, "n": null, "big": 9007199254740993, "q": "0.25Gi",
	"l": [1, 2, 3], "empty": [], "m": {"a": 1, "b": {"c": 2}}, "long": %q, "many": [%s0]}`,
	strings.Repeat("x", 20_000), strings.Repeat("0,", 999))

// Each case is also held against the reference, its cost included.
func TestCorners(t *testing.T) {
	for _, c := range []struct{ name, expression, want string }{
		{"or absorbs an error", `object.missing || true`, "bool(true)"},
		{"all absorbs an error", `object.l.all(x, 1 / (x - 1) == 7)`, "bool(false)"},
		{"an error that decides", `object.missing && true`, "error"},
		{"overflow", `object.big * object.big`, "error"},
		{"has in a scalar", `has(object.s.x) || has(object.n.x)`, "bool(false)"},
		{"has in a list", `has(object.l.x)`, "error"},
		{"a whole double is an index", `object.l[object.d]`, "int(2)"},
		{"a whole double equals the int", `[object.i] == [object.d] && object.i == object.d`, "bool(true)"},
		{"an optional chain", `object.?m.b.c.orValue(0) + object.?x.y[object.missing].orValue(5)`, "int(7)"},
		{"a loop variable hides another", `object.l.map(x, [10].map(x, x)[0] + x)`, "[int(11), int(12), int(13)]"},
		{"a variable's loop inside another", `object.l.map(x, variables.doubled[0] + x)`, "[int(3), int(4), int(5)]"},
		{"a costly variable is paid once", `object.many.all(x, size(variables.copied) > x)`, "bool(true)"},
		{"a map is paid for in full", `object.exists(k, k == 's' || k == 'many' && object.many.exists(x, x < 0))`, "bool(true)"},
		{"two loop variables", `object.l.transformMap(i, x, x > 1, x * i)`, "{int(1): int(2), int(2): int(6)}"},
		{"a fresh quantity", `quantity(object.q).compareTo(quantity('1'))`, "int(1)"},
		{"a string where an int was checked", `string(dyn([object.s]).first().orValue(1))`, "error"},
		{"quantities where versions were checked", `dyn([quantity('1')]).first().orValue(semver('1.0.0')).isLessThan(dyn([quantity('2')]).first().orValue(semver('1.0.0')))`, "error"},
		{"a name that is not reached", `true || unknown`, "bool(true)"},

		{"a name that is reached", `unknown || true`, handsOver},
		{"a costly search", `object.long.contains(object.long) || true`, handsOver},
		{"a costly search on an error", `object.many.all(x, object.missing.contains(object.long)) && false`, handsOver},
		{"a costly loop", `object.many.all(x, object.many.all(y, x == y))`, handsOver},
		{"a costly constant", `lists.range(1000).all(x, lists.range(1000).all(y, x >= 0))`, handsOver},
		{"a panic in the reference", `object.missing.distinct() == [] || true`, handsOver},
		{"an empty set ignores an error", `object.missing in []`, handsOver},
		{"a set rounds", `object.big in [9007199254740992.0]`, handsOver},
		{"an optional midway", `[optional.of(object.m)].map(o, dyn([o])[0].?a)`, handsOver},
		{"has as a branch stays optional", `object.i == 1 ? has(object.?m.a) : false`, handsOver},
		{"has of a conditional has a negative cost", `has((true ? dyn(null) : object.m).?a.b)`, handsOver},
		{"a comparison changes a quantity", `[quantity('1')].all(q, q.isLessThan(quantity(object.q)) && q.isInteger())`, handsOver},
		{"an empty list becomes mutable", `object.?empty.optMap(l, l + [1] + l)`, handsOver},
		{"an optional passes for a string", `dyn(object.?s).matches('a')`, handsOver},
	} {
		t.Run(c.name, func(t *testing.T) {
			object := parse(t, cornerObject)
			p := newPolicy(fastcel.NewCompiler(), object)
			p.mustAdd(t, "doubled", `object.l.map(x, x * 2)`)
			p.mustAdd(t, "copied", `object.many.map(x, x)`)
			got, sure := p.compare(t, p.mustAdd(t, "", c.expression), &request{object}, object)
			if !sure {
				got = handsOver
			}
			if got != c.want {
				t.Errorf("%s: got %s, want %s", c.expression, got, c.want)
			}
		})
	}
}

func TestARunStopsBeingSureAtItsBudget(t *testing.T) {
	object := parse(t, cornerObject)
	p := newPolicy(fastcel.NewCompiler(), object)
	e := p.mustAdd(t, "", `object.many.all(x, x == 0)`)
	r := &request{object}
	// The second evaluation is remembered, yet the reference would pay for it again.
	p.mustAdd(t, "", e.text)
	run := p.machine.Start(t.Context(), r, 2*p.reference(e, r, object).cost-1)
	defer run.Finish()
	run.Test(e.compiled)
	if _, sure := run.Test(e.compiled); sure {
		t.Errorf("sure after spending %d", run.Spent())
	}
}

func TestCancellationStopsALoopAndLeavesNothingBehind(t *testing.T) {
	object := parse(t, cornerObject)
	p := newPolicy(fastcel.NewCompiler(), object)
	const text = `object.many.filter(x, x == 0).size() == 1000`
	first, second, r := p.mustAdd(t, "", text), p.mustAdd(t, "", text), &request{object}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	run := p.start(ctx, r, object)
	if _, sure := run.Test(first.compiled); sure {
		t.Error("a cancelled run was sure")
	}
	run.Finish()
	if got, _ := p.compare(t, second, r, object); got != "bool(true)" {
		t.Errorf("the next run got %q", got)
	}
}

func TestConcurrentRequestsShareNothing(t *testing.T) {
	params := parse(t, `{"most": "0.25Gi"}`)
	p := newPolicy(fastcel.NewCompiler(), params)
	const text = `quantity('268435456').compareTo(quantity(object.q)) == facts && !quantity(params.most).isLessThan(quantity('1'))`
	p.mustAdd(t, "", text)
	e := p.mustAdd(t, "", text)
	var group sync.WaitGroup
	for quantity, order := range map[string]string{"0.125Gi": "1", "0.25Gi": "0", "1Gi": "-1"} {
		object, facts := parse(t, `{"q": "`+quantity+`"}`), parse(t, order)
		group.Go(func() {
			for range 500 {
				run := p.start(t.Context(), &request{object}, facts)
				if holds, sure := run.Test(e.compiled); !holds || !sure {
					t.Errorf("%s: holds %v, sure %v", quantity, holds, sure)
				}
				run.Finish()
			}
		})
	}
	group.Wait()
}
