package rego

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

// Each program would give another result if it were shown too little. O stands for the object.
func TestLeavingOutWhatIsNotUsedChangesNoResult(t *testing.T) {
	object, err := rules.ParseObject(`{"a":{"x":1,"y":2},"b":{"x":1,"y":3},"key":"y","off":false,"list":[{"x":1,"y":[5]},{"x":1,"y":[6]}],"deep":{"a":{"b":{"a":{"z":7}}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ rules, used string }{
		"a variable":                       {`r = v { c := O.list[_]; c.y[0] == 6; v := c.x }`, "list[*].x list[*].y[*]"},
		"a function's argument":            {`f(o) = o.x; r = f(O.a)`, "a.x"},
		"object.get":                       {`r = [object.get(O.a, "y", 0), object.get(O.b, ["y"], 0)]`, "a.y b"},
		"a test of existence":              {`r = [[1 | O.off], [1 | O.a], [1 | not O.b.z]]`, "a b.z off"},
		"keys":                             {`r = [k | O.a[k]]`, "a[*]"},
		"a computed key":                   {`r = [O.a[O.key], O.a.x]`, "a[*] a.x key"},
		"a constant beside a computed key": {`r = [[v | v := O[_].x], O.a.y]`, "[*].x a.x a.y"},
		"a comparison":                     {`r = [1 | x := O.a; x.x; x == O.b]`, "a b"},
		"one of two variables":             {`r = [1 | x := O.a; y := O.b; x.x == y.x; x == y]`, "a b"},
		"one in a function":                {`f(o) { o.x; o == O.b }; r = [1 | f(O.a)]`, "a b"},
		"a repeated argument":              {`f(o, o) { o.x }; r = [1 | f(O.a, O.b)]`, "a b"},
		"a pattern for an argument":        {`f({"x": _, "y": y}) = y; r = f(O.a)`, "a"},
		"a pattern in a body":              {`r = y { {"x": _, "y": y} = O.a }`, "a"},
		"a function's result":              {`f(o) = o { o.x }; r = f(O.a).y`, "a"},
		"else":                             {`f(o) = 0 { o.z } else = o.y; r = f(O.a)`, "a.y a.z"},
		"a set of a rule":                  {`s[c] { c := O.list[_]; c.x }; r = count(s)`, "list[*]"},
		"a key in a rule's head":           {`s[c][1] = 1 { c := O.list[_]; c.x }; r = count(s)`, "list[*]"},
		"a key of a set":                   {`s = {{"x": 1, "y": 2}}; r = [1 | o := O.a; o.x; s[o]]`, "a"},
		"every":                            {`r = [1 | every c in O.list { c.y[0] > 4 }]`, "list"},
		"walk":                             {`r = [v | walk(O.deep, [_, v]); is_number(v)]`, "deep"},
		"with":                             {`s = input.b; r = v { v := s with input as O }`, ""},
		"a replaced function":              {`f(o) = o.x; g(o) = o.y; h = f(O.a); r = v { v := h with f as g }`, "a"},
		"a cycle of variables":             {`r = [y | y = O.deep; x = y.a; not y = x.b]`, "deep"},
	} {
		t.Run(name, func(t *testing.T) {
			text := "package a\nimport future.keywords\n" + strings.NewReplacer("O", "input.review.object", "; r =", "\nr =", "; g(", "\ng(", "; h =", "\nh =").Replace(c.rules)
			program, errs := Compile(Source{Rego: text + "\n" + `violation[{"msg": sprintf("%v", [r])}] { true }`}, field.NewPath("source"))
			if len(errs) > 0 {
				t.Fatal(errs)
			}
			if got := strings.Join(program.review.member("object").fields(), " "); got != c.used {
				t.Errorf("it uses %q, want %q", got, c.used)
			}
			evaluate := func() []rules.Finding {
				findings, err := program.Bind("a", jsondoc.Value{}, nil).Evaluate(t.Context(), &rules.Request{Object: object}, nil)
				if err != nil || len(findings) != 1 || findings[0].Failed {
					t.Fatalf("got %v and %v, want one violation", findings, err)
				}
				return findings
			}
			pruned := evaluate()
			program.review = wholeValue
			if whole := evaluate(); !reflect.DeepEqual(pruned, whole) {
				t.Errorf("got %v, but %v on the whole review", pruned, whole)
			}
		})
	}
}
