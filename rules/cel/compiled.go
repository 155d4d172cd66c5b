package cel

import (
	"context"
	"errors"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

var errHandedOver = errors.New("the compiled evaluator is not sure")

// compiledProgram is a rule's validations for the compiled evaluator. That knows no lookups, since
// it may read more of an expression than Kubernetes' evaluator does, and would then ask for more facts.
type compiledProgram struct {
	*program
	machine     *fastcel.Machine
	item, key   fastcel.Input
	expressions map[*celenv.Expression]*fastcel.Expression
	evaluated   func(handedOver bool)
}

func (p *program) compiled(library *celgo.Env, evaluated func(handedOver bool)) *compiledProgram {
	compiler := fastcel.NewCompiler()
	scope := compiler.NewScope(library)
	for _, name := range []string{
		plugincel.ObjectVarName, plugincel.OldObjectVarName, plugincel.RequestVarName, plugincel.NamespaceVarName,
		nowName, podSpecName, podMetadataName,
	} {
		scope.PerRequest(name)
	}
	c := &compiledProgram{p, compiler.Machine(), scope.PerRun(itemName), scope.PerRun(keyName), map[*celenv.Expression]*fastcel.Expression{}, evaluated}
	for _, variable := range p.variables {
		scope.Define(variable.Name, variable.AST)
	}
	for _, v := range p.validations {
		c.expressions[v.expression] = scope.Compile(v.expression.AST)
		if v.messageExpression != nil {
			c.expressions[v.messageExpression] = scope.Compile(v.messageExpression.AST)
		}
	}
	return c
}

// validate hands the whole rule to Kubernetes' evaluator at the first expression that is in doubt.
func (c *compiledProgram) validate(ctx context.Context, request *rules.Request) (rules.Result, error) {
	// Only that evaluator gathers evidence.
	if request.Explain {
		return c.program.validate(ctx, request)
	}
	e, err := c.start(ctx, request, nil)
	if err != nil {
		return rules.Result{}, err
	}
	run, handedOver := c.machine.Start(ctx, e, uint64(celenv.Budget)), false
	e.evaluate = func(expression *celenv.Expression) (celenv.Outcome, error) {
		run.Renew()
		run.Set(c.item, fastcel.JSON(e.item.value))
		run.Set(c.key, fastcel.Of(e.item.key))
		value, sure := run.Eval(c.expressions[expression])
		if handedOver = handedOver || !sure || types.IsError(value); handedOver {
			return celenv.Outcome{}, errHandedOver
		}
		return celenv.Outcome{Value: value}, nil
	}
	result, err := e.validate()
	run.Finish()
	if c.evaluated != nil {
		c.evaluated(handedOver)
	}
	if handedOver {
		return c.program.validate(ctx, request)
	}
	return result, err
}

// Bytes is the size of the request's objects.
func (e *evaluation) Bytes() int {
	return len(e.request.Object.JSON()) + len(e.request.OldObject.JSON())
}

// Input is resolve for the compiled evaluator, which reads JSON in place.
func (e *evaluation) Input(name string) fastcel.Value {
	var object *rules.Object
	switch name {
	case plugincel.ObjectVarName:
		object = e.request.Object
	case plugincel.OldObjectVarName:
		object = e.request.OldObject
	case plugincel.NamespaceVarName:
		object = e.input.Namespace
	case plugincel.RequestVarName:
		var err error
		if object, err = celenv.RequestView(e.request, false); err != nil {
			return fastcel.Value{}
		}
	case podSpecName:
		return fastcel.JSON(e.pod().Member("spec"))
	default:
		if metadata := e.pod().Member("metadata"); name == podMetadataName && metadata.IsSet() {
			return fastcel.JSON(metadata)
		}
		return fastcel.Of(e.compute(name))
	}
	return fastcel.JSON((*jsondoc.Document)(object).Root())
}
