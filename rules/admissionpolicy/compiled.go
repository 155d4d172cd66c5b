package admissionpolicy

import (
	"context"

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

// chooseEvaluators compiles the bound policies together, unless only the reference may run.
func (s *policySet) chooseEvaluators(policies []*policy) {
	evaluator, newScope := s.language.Evaluator(s.options)
	if evaluator == nil {
		return
	}
	for _, p := range policies {
		p.evaluator = evaluator
		p.general = p.compile(newScope(), nil)
		for _, params := range p.fileParams {
			if p.programFor(params) == p.general && len(p.specialised) < maxSpecialised {
				p.specialised = append(p.specialised, p.compile(newScope(), params))
			}
		}
	}
}

func (p *policy) programFor(params *rules.Object) *program {
	for _, specialised := range p.specialised {
		if specialised.constantParams == params {
			return specialised
		}
	}
	return p.general
}

// evaluate runs the policy on one request and one param.
func (p *validatingPolicy) evaluate(ctx context.Context, input celenv.Input) (out outcomes) {
	p.evaluator.Run(
		func() bool { return p.programFor(input.Params).evaluate(ctx, &input, &out) },
		func() { out = p.reference(ctx, input) })
	return out
}

func (p *policy) matchConditions(ctx context.Context, input celenv.Input) (falseCondition string, err error) {
	if len(p.conditions) == 0 {
		return "", nil
	}
	p.evaluator.Run(func() (sure bool) {
		program := p.programFor(input.Params)
		run := program.start(ctx, &input, true)
		defer run.Finish()
		falseCondition, sure = program.match(run)
		return sure
	}, func() { falseCondition, err = p.conditions.Match(ctx, input) })
	return falseCondition, err
}

// evaluate runs one mutation's expression.
func (p *mutatingPolicy) evaluate(ctx context.Context, input celenv.Input, mutation int) (result fastcel.Value, err error) {
	p.evaluator.Run(func() (sure bool) {
		program := p.programFor(input.Params)
		run := program.start(ctx, &input, false)
		defer run.Finish()
		result, sure = run.EvalInPlace(program.mutations[mutation])
		return sure
	}, func() { result, err = input.Scope(ctx, celenv.Budget).EvalMutation(p.mutations[mutation]) })
	return result, err
}

// evaluators run a policy's expressions. Only fileParams is set when only the reference runs.
type evaluators struct {
	evaluator *celenv.Evaluator
	general   *program
	// fileParams are the params that its bindings take from the policy files. Evaluations get these very pointers.
	fileParams []*rules.Object
	// Each specialised program has one of fileParams folded in.
	specialised []*program
}

// program is a policy's expressions, compiled. Its lists follow the policy's own.
type program struct {
	constantParams                                            *rules.Object
	params, namespace                                         fastcel.Input
	source                                                    *policy
	conditions, validations, messages, annotations, mutations []*fastcel.Expression
}

// compile takes params as a constant, unless it is nil.
func (p *policy) compile(scope *fastcel.Scope, params *rules.Object) *program {
	c := &program{constantParams: params, source: p, params: scope.PerRun(plugincel.ParamsVarName), namespace: scope.PerRun(plugincel.NamespaceVarName)}
	if params != nil {
		scope.Constant(plugincel.ParamsVarName, (*jsondoc.Document)(params))
	}
	for _, condition := range p.conditions {
		c.conditions = append(c.conditions, scope.Compile(condition.AST))
	}
	for _, variable := range p.variables {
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
	if v := p.validating; v != nil {
		c.validations, c.messages, c.annotations = compileAll(v.validations), compileAll(v.messages), compileAll(v.annotations)
	} else if p.mutating != nil {
		for _, mutation := range p.mutating.mutations {
			c.mutations = append(c.mutations, scope.Compile(mutation.Expression.AST))
		}
	}
	return c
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
	run := p.source.evaluator.Start(ctx, inputsOf(input.Request, inCondition), budget)
	run.Set(p.params, celenv.CompiledValue(input.Params))
	run.Set(p.namespace, celenv.CompiledValue(namespace))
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
			falseCondition = p.source.conditions[i].Name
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

type inputsKey struct{ converted bool }

// inputsOf gives all policies the same address, which lets them share their work. Only in the match
// conditions of a converted request does "request" read differently.
func inputsOf(request *rules.Request, inCondition bool) *celenv.RequestInputs {
	converted := inCondition && request.Requested != request.Target
	return rules.Memo(request, inputsKey{converted}, func() *celenv.RequestInputs {
		return &celenv.RequestInputs{Request: request, InCondition: converted}
	})
}
