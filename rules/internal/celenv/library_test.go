package celenv_test

import (
	"slices"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

func ofInt(overload string, factor types.Int) cel.FunctionOpt {
	return cel.Overload(overload, []*cel.Type{cel.IntType}, cel.IntType, cel.UnaryBinding(func(n ref.Val) ref.Val { return n.(types.Int) * factor }))
}

var arithmetic = &celenv.Library{Options: []cel.EnvOption{
	cel.Function("twice", ofInt("twice_int", 2)),
	cel.Function("indexOf", ofInt("index_of_int", 10)),
}}

func TestALibrarysFunctionsRunOnTheReference(t *testing.T) {
	environment, err := arithmetic.New("")
	if err != nil {
		t.Fatal(err)
	}
	object, err := rules.ParseObject(`{"n": 3}`)
	if err != nil {
		t.Fatal(err)
	}
	request := &rules.Request{Object: object}
	for _, c := range []struct {
		source     string
		want       types.Int
		handedOver bool
	}{
		{"twice(object.n)", 6, true},
		{"indexOf(object.n)", 30, true},
		{"object.n + 1", 4, false},
	} {
		t.Run(c.source, func(t *testing.T) {
			compiler := environment.Compiler()
			expression := compiler.Compile(c.source, field.NewPath("expression"), celenv.Declarations{})
			if expression == nil {
				t.Fatal(compiler.Errs)
			}
			var handOvers []bool
			evaluator, newScope := environment.Evaluator(rules.CELOptions{Evaluated: func(handedOver bool) { handOvers = append(handOvers, handedOver) }})
			compiled := newScope().Compile(expression.AST)
			var got celenv.Outcome
			evaluator.Run(func() (sure bool) {
				run := evaluator.Start(t.Context(), &celenv.RequestInputs{Request: request}, uint64(celenv.Budget))
				defer run.Finish()
				got.Value, sure = run.Eval(compiled)
				return sure
			}, func() {
				got, _ = celenv.Input{Request: request}.Scope(t.Context(), celenv.Budget).Eval(expression)
			})
			if got.Value != c.want || !slices.Equal(handOvers, []bool{c.handedOver}) {
				t.Errorf("got %v with hand-overs %v, want %v and %t", got, handOvers, c.want, c.handedOver)
			}
		})
	}

	plain, err := celenv.New("")
	if err != nil {
		t.Fatal(err)
	}
	if plain.Compiler().Compile("twice(1)", field.NewPath("expression"), celenv.Declarations{}) != nil {
		t.Error("the library's function reached an environment without it")
	}
}
