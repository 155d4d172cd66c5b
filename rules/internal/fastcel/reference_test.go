package fastcel_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/lazy"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules/internal/celgen"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

// testEnv has an input of each lifetime: params is constant, facts is set for each run, and object
// and typed come with the request. The last is read by reflection, as Kubernetes reads "request".
var testEnv = sync.OnceValue(func() *cel.Env {
	env, err := environment.MustBaseEnvSet(version.MajorMinor(1, 37)).NewExpressionsEnv().Extend(
		cel.Variable("object", cel.DynType), cel.Variable("typed", cel.DynType), cel.Variable("facts", cel.DynType),
		cel.Variable("params", cel.DynType), cel.Variable("unknown", cel.DynType),
		cel.Variable("variables", cel.MapType(cel.StringType, cel.DynType)))
	if err != nil {
		panic(err)
	}
	return env
})

func parse(t testing.TB, text string) *jsondoc.Document {
	t.Helper()
	document, err := jsondoc.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return document
}

type request struct{ object *jsondoc.Document }

func (r *request) Bytes() int { return 0 }

func (r *request) Input(name string) fastcel.Value {
	if name == "typed" {
		return fastcel.Of(common.SchemalessTypedToVal(r.object.Root().Untyped()))
	}
	return fastcel.JSON(r.object.Root())
}

// policy is a scope, compiled for both evaluators.
type policy struct {
	machine   *fastcel.Machine
	scope     *fastcel.Scope
	facts     fastcel.Input
	params    *jsondoc.Document
	variables map[string]*expression
}

type expression struct {
	text      string
	compiled  *fastcel.Expression
	reference cel.Program
}

func newPolicy(compiler *fastcel.Compiler, params *jsondoc.Document) *policy {
	scope := compiler.NewScope(testEnv())
	scope.PerRequest("object")
	scope.PerRequest("typed")
	scope.Constant("params", params)
	return &policy{compiler.Machine(), scope, scope.PerRun("facts"), params, map[string]*expression{}}
}

func compileReference(text string) (checked *cel.Ast, program cel.Program, err error) {
	// cel-go panics on a few expressions, such as [?object.x].
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("cel-go panicked: %v", cause)
		}
	}()
	checked, issues := testEnv().Compile(text)
	if issues.Err() != nil {
		return nil, nil, issues.Err()
	}
	program, err = testEnv().Program(checked)
	return checked, program, err
}

// add compiles an expression, as a variable if it has a name.
func (p *policy) add(name, text string) (*expression, error) {
	checked, program, err := compileReference(text)
	if err != nil {
		return nil, err
	}
	e := &expression{text: text, reference: program}
	if name == "" {
		e.compiled = p.scope.Compile(checked)
	} else {
		p.scope.Define(name, checked)
		p.variables[name] = e
	}
	return e, nil
}

func (p *policy) mustAdd(t testing.TB, name, text string) *expression {
	t.Helper()
	e, err := p.add(name, text)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

type outcome struct {
	result string
	cost   uint64
}

func (p *policy) start(ctx context.Context, r *request, facts *jsondoc.Document) *fastcel.Run {
	run := p.machine.Start(ctx, r, celconfig.RuntimeCELCostBudget)
	run.Set(p.facts, fastcel.JSON(facts.Root()))
	return run
}

// reference returns what Kubernetes gets, and charges for the expression and its variables.
func (p *policy) reference(e *expression, r *request, facts *jsondoc.Document) outcome {
	return p.evaluate(e, map[string]any{
		"object": r.object.Root().Untyped(), "typed": common.SchemalessTypedToVal(r.object.Root().Untyped()),
		"params": p.params.Root().Untyped(), "facts": facts.Root().Untyped(),
	})
}

// referenceInOrder is reference for the one order of the inputs' keys in which JSON is written.
func (p *policy) referenceInOrder(e *expression, r *request, facts *jsondoc.Document) outcome {
	object := inOrder(r.object.Root())
	return p.evaluate(e, map[string]any{"object": object, "typed": object, "params": inOrder(p.params.Root()), "facts": inOrder(facts.Root())})
}

type orderedMap struct {
	traits.Mapper
	keys []string
}

func (m *orderedMap) Iterator() traits.Iterator {
	return types.NewStringList(types.DefaultTypeAdapter, m.keys).Iterator()
}

func inOrder(v jsondoc.Value) ref.Val {
	var keys []string
	var items []ref.Val
	members := map[string]any{}
	for _, child := range v.Children() {
		keys, items = append(keys, child.Key()), append(items, inOrder(child))
		members[child.Key()] = items[len(items)-1]
	}
	switch v.Kind() {
	case jsondoc.Object:
		return &orderedMap{types.NewStringInterfaceMap(types.DefaultTypeAdapter, members), keys}
	case jsondoc.Array:
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	default:
		return types.DefaultTypeAdapter.NativeToValue(v.Untyped())
	}
}

func (p *policy) evaluate(e *expression, activation map[string]any) outcome {
	variables := lazy.NewMapValue(types.NewObjectType("variables"))
	activation["variables"] = variables
	var cost uint64
	evaluate := func(e *expression) ref.Val {
		result, details, err := e.reference.Eval(activation)
		if details != nil && details.ActualCost() != nil {
			cost += *details.ActualCost()
		}
		if err != nil {
			return types.NewErr("%v", err)
		}
		return result
	}
	for name, variable := range p.variables {
		variables.Append(name, func(*lazy.MapValue) ref.Val { return evaluate(variable) })
	}
	result := describe(evaluate(e))
	return outcome{result, cost}
}

// source is the text of an expression and of all variables.
func (p *policy) source(e *expression) string {
	text := e.text
	for name, variable := range p.variables {
		text += fmt.Sprintf("\nvariables.%s = %s", name, variable.text)
	}
	return text
}

// compare fails the test if any way of evaluating e is sure of what the reference contradicts.
func (p *policy) compare(t testing.TB, e *expression, r *request, facts *jsondoc.Document) (result string, sure bool) {
	t.Helper()
	reference := sync.OnceValue(func() outcome { return p.reference(e, r, facts) })
	check := func(method string, evaluate func(*fastcel.Run) (string, bool)) (string, bool) {
		t.Helper()
		run := p.start(t.Context(), r, facts)
		defer run.Finish()
		got, sure := evaluate(run)
		agrees := func(o outcome) bool { return (got == o.result || got == "") && run.Spent() >= o.cost }
		if !sure || agrees(reference()) {
			return got, sure
		}
		want := reference()
		// The reference takes maps in random order, so it may have several answers.
		if celgen.Loops(p.source(e)) && agrees(p.referenceInOrder(e, r, facts)) {
			return got, sure
		}
		for range 300 {
			if again := p.reference(e, r, facts); agrees(again) || again.result != want.result {
				return got, sure
			}
		}
		t.Fatalf("%s: %s\n got %.500s, at most %d\nwant %.500s, cost %d\nobject %.1500s", method, p.source(e), got, run.Spent(), want.result, want.cost, r.object.Text())
		return "", false
	}
	check("Charge", func(run *fastcel.Run) (string, bool) { return "", run.Charge(e.compiled) })
	check("Test", func(run *fastcel.Run) (string, bool) {
		holds, sure := run.Test(e.compiled)
		return describe(types.Bool(holds)), sure
	})
	return check("Eval", func(run *fastcel.Run) (string, bool) {
		got, sure := run.Eval(e.compiled)
		if !sure {
			return "", false
		}
		return describe(got), true
	})
}

// describe spells a value with its exact types. All errors read the same.
func describe(v ref.Val) string {
	var parts []string
	switch v := v.(type) {
	case *types.Err:
		return "error"
	case *types.Optional:
		if v.HasValue() {
			return "some(" + describe(v.GetValue()) + ")"
		}
		return "none"
	case traits.Mapper:
		for keys := v.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			parts = append(parts, describe(key)+": "+describe(v.Get(key)))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ", ") + "}"
	case traits.Lister:
		for items := v.Iterator(); items.HasNext() == types.True; {
			parts = append(parts, describe(items.Next()))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case apiservercel.Format:
		return v.Name
	case *apiservercel.Format:
		return v.Name
	default:
		return fmt.Sprintf("%s(%v)", v.Type().TypeName(), v.Value())
	}
}
