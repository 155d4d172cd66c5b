package celenv

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"github.com/google/cel-go/parser"

	"github.com/gavel-policy/gavel/rules"
)

const (
	maxEvidence      = 12
	maxEvidenceRunes = 200
	withheld         = "(withheld: it may hold a Secret's data)"
)

// Evidence runs a false expression again, and returns the values that made it false: in a loop, those
// of the turn that ended it. It spends none of the scope's budget. If it can read a Secret, or
// the caller says so, only booleans and null are shown.
func (s *Scope) Evidence(expression *Expression, readsSecret bool) []rules.Evidence {
	spare := *s
	spare.variables = nil
	state := spare.state(expression)
	if state == nil {
		return nil
	}
	tree := expression.AST.NativeRep()
	w := explainer{state: state, source: tree.SourceInfo(), meter: spare.input.Meter}
	w.redact = readsSecret || s.input.readsSecret()
	w.explain(tree.Expr())
	return w.evidence
}

func (s *Scope) state(expression *Expression) interpreter.EvalState {
	if expression.metered != nil {
		return s.meteredState(expression)
	}
	program, err := expression.env.Program(expression.AST, cel.EvalOptions(cel.OptTrackState))
	if err != nil {
		return nil
	}
	_, details, _ := program.ContextEval(s.ctx, (*activation)(s))
	if details == nil {
		return nil
	}
	return details.State()
}

// meteredState moves the scope to the budget for evidence, and returns nil once that is spent.
func (s *Scope) meteredState(expression *Expression) interpreter.EvalState {
	meter, state := s.input.Meter, interpreter.NewEvalState()
	if meter.evidence == nil {
		meter.evidence = NewMeter(meter.ctx, meter.limit)
	}
	// Planning takes longer than running.
	if s.input.Meter = meter.evidence; meter.evidence.Spend(float64(len(expression.Source))) != nil {
		return nil
	}
	program, err := expression.planner.plan(expression.AST, interpreter.EvalStateObserver(interpreter.EvalStateFactory(func() interpreter.EvalState { return state })))
	if err == nil {
		_, err = s.runMetered(program)
	}
	if err != nil {
		return nil
	}
	return state
}

// explainer follows only the branches that decided. The others may hold values from an earlier turn of a loop.
type explainer struct {
	state    interpreter.EvalState
	source   *ast.SourceInfo
	redact   bool
	meter    *Meter
	evidence []rules.Evidence
}

func (w *explainer) valueOf(node ast.Expr) ref.Val {
	value, _ := w.state.Value(node.ID())
	return value
}

func (w *explainer) explain(node ast.Expr) {
	switch node.Kind() {
	case ast.IdentKind, ast.SelectKind:
		w.record(node)
	case ast.CallKind:
		w.explainCall(node)
	case ast.ComprehensionKind:
		loop := node.AsComprehension()
		// all() ends at a false turn and exists() at a true one. Otherwise no one item is to blame.
		if step := loop.LoopStep(); step.Kind() == ast.CallKind && w.valueOf(node) == shortCircuits[step.AsCall().FunctionName()] && w.valueOf(node) != nil {
			w.explain(step.AsCall().Args()[1])
			return
		}
		w.explain(loop.IterRange())
		w.explainOutside(loop.LoopStep(), loop.IterVar(), loop.IterVar2(), loop.AccuVar())
	case ast.ListKind:
		for _, element := range node.AsList().Elements() {
			w.explain(element)
		}
	default:
	}
}

// shortCircuits has the value of an operand that decides a logical operator.
var shortCircuits = map[string]ref.Val{operators.LogicalAnd: types.False, operators.LogicalOr: types.True}

func (w *explainer) explainCall(node ast.Expr) {
	call := node.AsCall()
	operands := call.Args()
	switch name := call.FunctionName(); {
	case shortCircuits[name] != nil:
		if deciding := slices.IndexFunc(operands, func(operand ast.Expr) bool { return w.valueOf(operand) == shortCircuits[name] }); deciding >= 0 {
			operands = operands[deciding : deciding+1]
		}
	case name == operators.Conditional && w.valueOf(operands[0]) == types.True:
		operands = operands[:2]
	case name == operators.Conditional:
		operands = []ast.Expr{operands[0], operands[2]}
	case rootName(node) != "" && w.record(node):
		return
	case call.IsMemberFunction():
		w.explain(call.Target())
	}
	for _, operand := range operands {
		w.explain(operand)
	}
}

// explainOutside notes what a loop's body reads from outside the loop.
func (w *explainer) explainOutside(body ast.Expr, locals ...string) {
	switch {
	case rootName(body) != "":
		if !slices.Contains(locals, rootName(body)) {
			w.record(body)
		}
	case body.Kind() == ast.CallKind:
		if body.AsCall().IsMemberFunction() {
			w.explainOutside(body.AsCall().Target(), locals...)
		}
		for _, operand := range body.AsCall().Args() {
			w.explainOutside(operand, locals...)
		}
	}
}

// rootName is the name from which a chain of selections and indexes starts, or "" for anything else.
func rootName(node ast.Expr) string {
	if operand, _, _ := Selection(node); operand != nil {
		return rootName(operand)
	}
	return node.AsIdent()
}

// Selection takes apart a.b, a.?b or a[b], and gives a nil operand for anything else.
// Named says that b is a field's name or a constant string.
func Selection(node ast.Expr) (operand ast.Expr, name string, named bool) {
	if node.Kind() == ast.SelectKind {
		return node.AsSelect().Operand(), node.AsSelect().FieldName(), true
	}
	if call := node.AsCall(); slices.Contains([]string{operators.Index, operators.OptIndex, operators.OptSelect}, call.FunctionName()) {
		text, named := call.Args()[1].AsLiteral().(types.String)
		return call.Args()[0], string(text), named
	}
	return nil, "", false
}

// record reports whether the node had a value and a text to show.
func (w *explainer) record(node ast.Expr) bool {
	value := w.valueOf(node)
	text, err := parser.Unparse(node, w.source)
	if value == nil || err != nil || strings.HasPrefix(text, "@") {
		return false
	}
	if w.meter != nil && w.meter.Spend(w.meter.size(value)*toProcess) != nil {
		return false
	}
	shown := withheld
	if kind := value.Type(); !w.redact || kind == types.BoolType || kind == types.NullType {
		shown = formatValue(value)
	}
	if item := (rules.Evidence{Expression: text, Value: shown}); len(w.evidence) < maxEvidence && !slices.Contains(w.evidence, item) {
		w.evidence = append(w.evidence, item)
	}
	return true
}

func formatValue(value ref.Val) string {
	if optional, isOptional := value.(*types.Optional); isOptional {
		if !optional.HasValue() {
			return "(not set)"
		}
		value = optional.GetValue()
	}
	text := types.Format(value)
	// Parts of an object read best as JSON.
	switch native := value.Value().(type) {
	case map[string]any, []any:
		if encoded, err := json.Marshal(native); err == nil {
			text = string(encoded)
		}
	}
	if short := fmt.Sprintf("%.*s", maxEvidenceRunes, text); short != text {
		return short + "…"
	}
	return text
}
