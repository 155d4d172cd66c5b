package cel

import (
	"context"
	"errors"

	"github.com/google/cel-go/common/types"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

var errHandedOver = errors.New("the compiled evaluator is not sure")

// compiledProgram is a rule's expressions for the compiled evaluator. That knows no lookups, since
// it may read more of an expression than Kubernetes' evaluator does, and would then ask for more facts.
type compiledProgram struct {
	*program
	evaluator   *celenv.Evaluator
	item, key   fastcel.Input
	expressions map[*celenv.Expression]*fastcel.Expression
}

// compiled leaves everything to Kubernetes' evaluator if it is given no other.
func (p *program) compiled(evaluator *celenv.Evaluator, newScope func() *fastcel.Scope) *compiledProgram {
	if evaluator == nil {
		return &compiledProgram{program: p}
	}
	scope := newScope()
	scope.PerRequest(plugincel.NamespaceVarName, nowName, podSpecName, podMetadataName)
	c := &compiledProgram{p, evaluator, scope.PerRun(itemName), scope.PerRun(keyName), map[*celenv.Expression]*fastcel.Expression{}}
	for _, variable := range p.variables {
		scope.Define(variable.Name, variable.AST)
	}
	for _, v := range p.validations {
		c.expressions[v.expression] = scope.Compile(v.expression.AST)
		if v.messageExpression != nil {
			c.expressions[v.messageExpression] = scope.Compile(v.messageExpression.AST)
		}
	}
	for _, m := range p.mutations {
		c.expressions[m.Expression] = scope.Compile(m.Expression.AST)
	}
	return c
}

func (c *compiledProgram) setItem(run *fastcel.Run, each *item) {
	run.ResetInputs()
	run.Set(c.item, fastcel.JSON(each.value))
	run.Set(c.key, fastcel.Of(each.key))
}

// mutateCompiled gives errHandedOver at the first item that is in doubt.
func (c *compiledProgram) mutateCompiled(ctx context.Context, request *rules.Request, m *mutation) (*rules.Object, error) {
	e, err := c.start(ctx, request, nil, nil)
	if err != nil {
		return nil, err
	}
	run := c.evaluator.Start(ctx, e, uint64(celenv.Budget))
	defer run.Finish()
	return e.apply(ctx, m, func() (fastcel.Value, error) {
		c.setItem(run, &e.item)
		result, sure := run.EvalInPlace(c.expressions[m.Expression])
		if !sure {
			return result, errHandedOver
		}
		return result, nil
	})
}

// validate hands the whole rule to Kubernetes' evaluator at the first expression that is in doubt.
func (c *compiledProgram) validate(ctx context.Context, request *rules.Request) (result rules.Result, err error) {
	// Only that evaluator gathers evidence.
	if request.Explain || c.evaluator == nil {
		return c.program.validate(ctx, request)
	}
	e, err := c.start(ctx, request, nil, nil)
	if err != nil {
		return rules.Result{}, err
	}
	run, handedOver := c.evaluator.Start(ctx, e, uint64(celenv.Budget)), false
	e.evaluate = func(expression *celenv.Expression) (celenv.Outcome, error) {
		c.setItem(run, &e.item)
		value, sure := run.Eval(c.expressions[expression])
		if handedOver = handedOver || !sure || types.IsError(value); handedOver {
			return celenv.Outcome{}, errHandedOver
		}
		return celenv.Outcome{Value: value}, nil
	}
	c.evaluator.Run(func() bool {
		result, err = e.validate()
		run.Finish()
		return !handedOver
	}, func() { result, err = c.program.validate(ctx, request) })
	return result, err
}

// Input is resolve for the compiled evaluator, which reads JSON in place.
func (e *evaluation) Input(name string) fastcel.Value {
	switch name {
	case plugincel.ObjectVarName, plugincel.OldObjectVarName, plugincel.RequestVarName:
		return e.RequestInputs.Input(name)
	case plugincel.NamespaceVarName:
		return celenv.CompiledValue(e.input.Namespace)
	case podSpecName:
		return fastcel.JSON(e.pod.Member("spec"))
	}
	if metadata := e.pod.Member("metadata"); name == podMetadataName && metadata.IsSet() {
		return fastcel.JSON(metadata)
	}
	return fastcel.Of(e.compute(name))
}
