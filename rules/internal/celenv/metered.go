package celenv

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// meterName, which no expression can spell, is the variable that holds the Meter and the function that marks a hook.
const meterName = "@meter"

// planner makes programs that pay a Meter as they run, with cel-go's interpreter and Kubernetes' functions.
// It stands in for cel.Program, which keeps a table of all functions for each expression, gives each variable
// a budget of its own, and tracks cost in a time that is quadratic in the turns of a loop.
type planner struct {
	interpreter interpreter.Interpreter
	functions   interpreter.Dispatcher
	surcharge   surchargeFunc
}

// surchargeFunc is a Library's Surcharge.
type surchargeFunc = func(function string, args []ref.Val) float64

func newPlanner(env *cel.Env, surcharge surchargeFunc) (*planner, error) {
	dispatcher := interpreter.NewDispatcher()
	for _, function := range env.Functions() {
		bindings, err := function.Bindings()
		if err == nil {
			err = dispatcher.Add(bindings...)
		}
		if err != nil {
			return nil, err
		}
	}
	provider, adapter := env.CELTypeProvider(), env.CELTypeAdapter()
	attributes := interpreter.NewAttributeFactory(env.Container, adapter, provider)
	return &planner{interpreter.NewInterpreter(dispatcher, env.Container, provider, adapter, attributes), dispatcher, surcharge}, nil
}

func (p *planner) plan(checked *cel.Ast, options ...interpreter.PlannerOption) (program interpreter.InterpretableV2, err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			program, err = nil, fmt.Errorf("the planner cannot handle this expression: %v", panicked)
		}
	}()
	tree := ast.Copy(checked.NativeRep())
	h := &hooks{tree: tree, nextID: ast.MaxID(tree), byID: map[int64]hook{}, accumulating: map[int64]bool{}}
	h.wrap(tree.Expr(), payFirst(1+h.insert(tree.Expr())))
	decorate := func(planned interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if call, isCall := planned.(interpreter.InterpretableCall); isCall {
			return p.meter(call, h), nil
		}
		return planned, nil
	}
	return p.interpreter.NewInterpretable(tree, append([]interpreter.PlannerOption{interpreter.CustomDecoratorV2(decorate), interpreter.Optimize()}, options...)...)
}

func (p *planner) meter(call interpreter.InterpretableCall, h *hooks) interpreter.InterpretableV2 {
	function, args := call.Function(), call.Args()
	if len(args) == 0 || function == operators.NotStrictlyFalse {
		return call
	}
	last, constant := args[len(args)-1].(interpreter.InterpretableConst)
	switch {
	case function == meterName:
		return &step{call.ID(), args, h.byID[call.ID()]}
	case function == "or" || function == "orValue":
		return &step{call.ID(), args, orElse(function == "orValue")}
	case constant && (overloads.IsTypeConversionFunction(function) || call.OverloadID() == overloads.InList && length(last.Value()) == 0):
		return call // It is folded.
	}
	binding, found := p.functions.FindOverload(call.OverloadID())
	if !found {
		binding, _ = p.functions.FindOverload(function)
	}
	return &step{call.ID(), args, (&meteredCall{function, call.OverloadID(), binding, p.surcharge, h.accumulating[call.ID()]}).run}
}

// step is a part of a program that needs the Meter.
type step struct {
	id   int64
	args []interpreter.InterpretableV2
	run  hook
}

func (s *step) ID() int64 { return s.id }

func (s *step) Eval(names interpreter.Activation) ref.Val { return s.Exec(interpreter.AsFrame(names)) }

func (s *step) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	meter, _ := frame.ResolveName(meterName)
	return s.run(meter.(*Meter), s.args, frame)
}

// orElse is or and orValue, which evaluate their argument only if they need it.
func orElse(unwrap bool) hook {
	return func(_ *Meter, args []interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val {
		first := args[0].Exec(frame)
		switch optional, isOptional := first.(*types.Optional); {
		case !isOptional:
			return types.MaybeNoSuchOverloadErr(first)
		case !optional.HasValue():
			return args[1].Exec(frame)
		case unwrap:
			return optional.GetValue()
		}
		return first
	}
}

type meteredCall struct {
	function, overload string
	binding            *functions.Overload
	surcharge          surchargeFunc
	// accumulates says that the first argument is a loop's result so far, which has been paid for.
	accumulates bool
}

func (c *meteredCall) run(m *Meter, operands []interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val {
	args := make([]ref.Val, len(operands))
	for i, operand := range operands {
		if args[i] = operand.Exec(frame); types.IsError(args[i]) {
			return args[i]
		}
	}
	if c.accumulates {
		m.pay(m.size(args[1:]...) * ToHold)
		return c.call(args)
	}
	if takesPattern(c.function) {
		if found := m.search(c.function, args); found != nil {
			return found
		}
		// The library would take any value that converts to a string for one.
		return types.NewErr("no such overload: %s", c.function)
	}
	if m.pay(m.price(c.function, args)); c.surcharge != nil {
		m.pay(c.surcharge(c.function, args))
	}
	if c.function == operators.Add && isList(args[0]) && isList(args[1]) {
		// cel-go would link the lists, making each read slower, or append to a variable of optMap, even itself.
		return types.NewRefValList(types.DefaultTypeAdapter, slices.Concat(elements(args[0]), elements(args[1])))
	}
	return c.call(args)
}

func (c *meteredCall) call(args []ref.Val) ref.Val {
	switch b := c.binding; {
	case c.function == operators.Equals:
		return types.Equal(args[0], args[1])
	case c.function == operators.NotEquals:
		return types.Bool(types.Equal(args[0], args[1]) != types.True)
	case b == nil || b.OperandTrait != 0 && !args[0].Type().HasTrait(b.OperandTrait):
		if receiver, receives := args[0].(traits.Receiver); receives {
			return receiver.Receive(c.function, c.overload, args[1:])
		}
		return types.NewErr("no such overload: %s", c.function)
	case len(args) == 1 && b.Unary != nil:
		return b.Unary(args[0])
	case len(args) == 2 && b.Binary != nil:
		return b.Binary(args[0], args[1])
	default:
		return b.Function(args...)
	}
}

func isList(value ref.Val) bool {
	_, is := value.(traits.Lister)
	return is
}

func elements(list ref.Val) []ref.Val {
	all := make([]ref.Val, int(length(list)))
	for i := range all {
		all[i] = list.(traits.Lister).Get(types.Int(i))
	}
	return all
}

// runMetered reports a panic as an error, as cel.Program does.
func (s *Scope) runMetered(program interpreter.InterpretableV2) (value ref.Val, err error) {
	defer func() {
		switch panicked := recover().(type) {
		case nil:
		case stop:
			value, err = nil, panicked.error
		default:
			value, err = nil, fmt.Errorf("internal error: %v", panicked)
		}
	}()
	frame, err := interpreter.NewExecutionFrame((*activation)(s))
	if err != nil {
		return nil, err
	}
	defer frame.Close()
	value = program.Exec(frame)
	if failure, failed := value.(*types.Err); failed {
		// Each variable that it passes through copies the text.
		s.input.Meter.pay(float64(len(failure.Error())) * ToHold)
		return nil, failure
	}
	return value, nil
}
