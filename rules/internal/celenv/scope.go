package celenv

import (
	"context"
	"errors"
	"math"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/lazy"

	"github.com/gavel-policy/gavel/rules"
)

// Budget is the cost that one list of validations, one list of audit annotations or one mutation may reach.
const Budget int64 = celconfig.RuntimeCELCostBudget

// ErrOutOfBudget ends a scope. Its text is Kubernetes' own.
var ErrOutOfBudget = errors.New("validation failed due to running out of cost budget, no further validation rules will be run")

// Input is what expressions run on. Nothing in it is converted until an expression asks for it.
type Input struct {
	Request *rules.Request
	// Params is null in CEL when nil.
	Params *rules.Object
	// Namespace comes from NamespaceView, and is null in CEL when nil.
	Namespace *rules.Object
	Variables []Named
	// Access answers the authorizer. When nil, using the authorizer is an error.
	Access *Access
	// Extra gives the values of Declarations.Extra.
	Extra func(name string) (ref.Val, bool)
	// Meter is set for expressions that were compiled under a cost limit, and takes the place of a scope's budget.
	Meter *Meter
}

// Outcome is an expression's value, or else its failure.
type Outcome struct {
	Value ref.Val
	Err   error
}

// Scope runs expressions that share one cost budget and one evaluation of each variable.
//
// It stands in for k8s.io/apiserver's activation, which converts its inputs anew for every policy
// and has no room for further names. Programs, cost accounting and error texts are the same.
type Scope struct {
	// Remaining is what is left of the budget.
	Remaining int64

	ctx         context.Context
	input       Input
	inCondition bool
	variables   *lazy.MapValue
}

// Scope starts a scope.
func (i Input) Scope(ctx context.Context, budget int64) *Scope {
	return &Scope{Remaining: budget, ctx: ctx, input: i}
}

// SetRequest shows later expressions another request. A variable that has been evaluated keeps its value.
func (s *Scope) SetRequest(request *rules.Request) { s.input.Request = request }

// Eval runs an expression. An error ends the scope: it is ErrOutOfBudget, the Meter's or the context's.
func (s *Scope) Eval(expression *Expression) (Outcome, error) {
	value, err := s.run(expression)
	if meter := s.input.Meter; meter != nil {
		// The result goes on to be a patch, a message or a lookup's key.
		if err := meter.Spend(meter.size(value) * toProcess); err != nil {
			return Outcome{}, err
		}
	}
	switch {
	case s.ctx.Err() != nil:
		return Outcome{}, s.ctx.Err()
	case s.Remaining < 0:
		return Outcome{}, ErrOutOfBudget
	case err != nil:
		return Outcome{Err: s.input.failure(expression, err)}, nil
	}
	return Outcome{Value: value}, nil
}

// EvalAll runs expressions in order. A nil one has the zero Outcome.
func (s *Scope) EvalAll(expressions []*Expression) (outcomes []Outcome, err error) {
	outcomes = make([]Outcome, len(expressions))
	for i, expression := range expressions {
		if expression == nil {
			continue
		}
		if outcomes[i], err = s.Eval(expression); err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}

func (s *Scope) run(expression *Expression) (ref.Val, error) {
	if expression.metered != nil {
		return s.runMetered(expression.metered)
	}
	program, err := expression.program()
	if err != nil {
		return nil, err
	}
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	value, details, err := program.ContextEval(s.ctx, (*activation)(s))
	if cost := details.ActualCost(); cost != nil {
		s.Remaining -= int64(min(*cost, math.MaxInt32))
	}
	return value, err
}

func (s *Scope) lazyVariables() *lazy.MapValue {
	if s.variables != nil {
		return s.variables
	}
	s.variables = lazy.NewMapValue(cel.ObjectType(VariablesType))
	for _, variable := range s.input.Variables {
		started := false
		s.variables.Append(variable.Name, func(*lazy.MapValue) ref.Val {
			// Through dyn(variables), a variable can reach itself, which would overflow the stack.
			if started {
				return types.NewErr("composited variable %q refers to itself", variable.Name)
			}
			started = true
			value, err := s.run(variable.Expression)
			if err != nil {
				return types.NewErr("composited variable %q fails to evaluate: %v", variable.Name, err)
			}
			return value
		})
	}
	return s.variables
}

// activation is a Scope as CEL sees it.
type activation Scope

func (*activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	input := &a.input
	switch name {
	case meterName:
		return input.Meter, true
	case plugincel.ObjectVarName:
		return Value(input.Request.Object), true
	case plugincel.OldObjectVarName:
		return Value(input.Request.OldObject), true
	case plugincel.ParamsVarName:
		return Value(input.Params), true
	case plugincel.NamespaceVarName:
		return Value(input.Namespace), true
	case plugincel.RequestVarName:
		view, err := RequestView(input.Request, a.inCondition)
		if err != nil {
			return types.WrapErr(err), true
		}
		return Value(view), true
	case plugincel.VariableVarName:
		return (*Scope)(a).lazyVariables(), true
	case plugincel.AuthorizerVarName, plugincel.RequestResourceAuthorizerVarName:
		if input.Access == nil {
			return nil, false
		}
		return input.Access.value(name), true
	}
	if input.Extra == nil {
		return nil, false
	}
	return input.Extra(name)
}
