package admissionpolicy

import (
	"context"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

// maxSpecialised limits the params for which a policy is compiled anew. The rest share one program.
const maxSpecialised = 16

// chooseEvaluators sets how each bound validating policy is evaluated.
func (s *policySet) chooseEvaluators(policies []*validatingPolicy) {
	compiler := fastcel.NewCompiler()
	for _, p := range policies {
		p.evaluate = p.reference
		if !s.options.ReferenceOnly {
			p.evaluate = compilePolicy(compiler, s.language.Library(), p, s.options.Evaluated).evaluate
		}
	}
}

// compiledPolicy tries the compiled evaluator, and hands the policy to the reference if that is not sure.
type compiledPolicy struct {
	reference evaluator
	evaluated func(handedOver bool)
	general   *program
	// specialised has the params of the policy files folded in.
	specialised []*program
}

func compilePolicy(compiler *fastcel.Compiler, library *cel.Env, p *validatingPolicy, evaluated func(bool)) *compiledPolicy {
	c := &compiledPolicy{reference: p.reference, evaluated: evaluated, general: compileProgram(compiler, library, p, nil)}
	for _, params := range p.fileParams {
		if c.programFor(params) == c.general && len(c.specialised) < maxSpecialised {
			c.specialised = append(c.specialised, compileProgram(compiler, library, p, params))
		}
	}
	return c
}

func (c *compiledPolicy) programFor(params *rules.Object) *program {
	for _, specialised := range c.specialised {
		if specialised.constantParams == params {
			return specialised
		}
	}
	return c.general
}

func (c *compiledPolicy) evaluate(ctx context.Context, input celenv.Input) (out outcomes) {
	sure := c.programFor(input.Params).evaluate(ctx, &input, &out)
	if c.evaluated != nil {
		c.evaluated(!sure)
	}
	if !sure {
		return c.reference(ctx, input)
	}
	return out
}

// program is a policy's expressions, compiled. Its lists follow the policy's own.
type program struct {
	constantParams                                 *rules.Object
	machine                                        *fastcel.Machine
	params, namespace                              fastcel.Input
	conditionNames                                 []string
	conditions, validations, messages, annotations []*fastcel.Expression
}

// compileProgram takes params as a constant, unless it is nil.
func compileProgram(compiler *fastcel.Compiler, library *cel.Env, source *validatingPolicy, params *rules.Object) *program {
	scope := compiler.NewScope(library)
	scope.PerRequest(plugincel.ObjectVarName)
	scope.PerRequest(plugincel.OldObjectVarName)
	scope.PerRequest(plugincel.RequestVarName)
	p := &program{constantParams: params, machine: compiler.Machine(), params: scope.PerRun(plugincel.ParamsVarName), namespace: scope.PerRun(plugincel.NamespaceVarName)}
	if params != nil {
		scope.Constant(plugincel.ParamsVarName, (*jsondoc.Document)(params))
	}
	for _, condition := range source.conditions {
		p.conditionNames, p.conditions = append(p.conditionNames, condition.Name), append(p.conditions, scope.Compile(condition.AST))
	}
	for _, variable := range source.variables {
		scope.Define(variable.Name, variable.AST)
	}
	compileAll := func(expressions []*celenv.Expression) []*fastcel.Expression {
		compiled := make([]*fastcel.Expression, len(expressions))
		for i, expression := range expressions {
			if expression != nil {
				compiled[i] = scope.Compile(expression.AST)
			}
		}
		return compiled
	}
	p.validations, p.messages, p.annotations = compileAll(source.validations), compileAll(source.messages), compileAll(source.annotations)
	return p
}

func (p *program) evaluate(ctx context.Context, input *celenv.Input, out *outcomes) (sure bool) {
	if len(p.conditions) > 0 {
		run := p.start(ctx, input, true)
		out.falseCondition, sure = p.match(run)
		run.Finish()
		if !sure || out.falseCondition != "" {
			return sure
		}
	}
	// The annotations have a budget of their own, but counting them in only errs on the safe side.
	run := p.start(ctx, input, false)
	sure = p.validate(run, out) && p.annotate(run, out)
	run.Finish()
	return sure
}

func (p *program) start(ctx context.Context, input *celenv.Input, inCondition bool) *fastcel.Run {
	budget, namespace := uint64(celenv.Budget), input.Namespace
	if inCondition {
		budget, namespace = celconfig.RuntimeCELCostBudgetMatchConditions, nil
	}
	run := p.machine.Start(ctx, inputsOf(input.Request, inCondition), budget)
	run.Set(p.params, valueOf(input.Params))
	run.Set(p.namespace, valueOf(namespace))
	return run
}

// match runs every condition, since a later one can still spend the budget. A false one beats an error.
func (p *program) match(run *fastcel.Run) (falseCondition string, sure bool) {
	allHold := true
	for i, condition := range p.conditions {
		result, sure := run.Eval(condition)
		if !sure {
			return "", false
		}
		if result == types.False && falseCondition == "" {
			falseCondition = p.conditionNames[i]
		}
		allHold = allHold && result == types.True
	}
	return falseCondition, allHold || falseCondition != ""
}

// validate allocates nothing while the validations hold.
func (p *program) validate(run *fastcel.Run, out *outcomes) (sure bool) {
	for i, validation := range p.validations {
		holds, sure := run.Test(validation)
		message := p.messages[i]
		switch {
		case !sure:
			return false
		case holds:
			if message != nil && !run.Charge(message) {
				return false
			}
			continue
		case out.validations == nil:
			out.validations, out.messages = make([]celenv.Outcome, len(p.validations)), make([]celenv.Outcome, len(p.validations))
			for j := range out.validations {
				out.validations[j].Value = types.True
			}
		}
		out.validations[i].Value = types.False
		if message != nil {
			// A message that is an error falls back, and so the error's text does not matter.
			if out.messages[i].Value, sure = run.Eval(message); !sure {
				return false
			}
		}
	}
	return true
}

func (p *program) annotate(run *fastcel.Run, out *outcomes) (sure bool) {
	for _, annotation := range p.annotations {
		result, sure := run.Eval(annotation)
		if !sure || types.IsError(result) {
			return false
		}
		out.annotations = append(out.annotations, celenv.Outcome{Value: result})
	}
	return true
}

// requestInputs supplies what all policies see alike. Its address is what lets them share their work.
type requestInputs struct {
	request *rules.Request
	// converted is set in the match conditions of a converted request, where "request" reads differently.
	converted bool
}

type inputsKey struct{ converted bool }

func inputsOf(request *rules.Request, inCondition bool) *requestInputs {
	converted := inCondition && request.Requested != request.Target
	return rules.Memo(request, inputsKey{converted}, func() *requestInputs { return &requestInputs{request, converted} })
}

func (i *requestInputs) Bytes() int {
	return len(i.request.Object.JSON()) + len(i.request.OldObject.JSON())
}

func (i *requestInputs) Input(name string) fastcel.Value {
	switch name {
	case plugincel.ObjectVarName:
		return valueOf(i.request.Object)
	case plugincel.OldObjectVarName:
		return valueOf(i.request.OldObject)
	}
	view, err := celenv.RequestView(i.request, i.converted)
	if err != nil {
		return fastcel.Value{}
	}
	return valueOf(view)
}

func valueOf(object *rules.Object) fastcel.Value {
	return fastcel.JSON((*jsondoc.Document)(object).Root())
}
