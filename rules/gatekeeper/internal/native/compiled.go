package native

import (
	"context"

	"github.com/google/cel-go/common/types/ref"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

// maxSpecialised limits the Constraints of one template that have their parameters folded in. The rest share one program.
const maxSpecialised = 16

// Binder prepares the Constraints of one policy set for the compiled evaluator, so that they share their work on
// a request. It must be done before any of them runs.
type Binder struct {
	evaluator *celenv.Evaluator
	newScope  func() *fastcel.Scope
	bound     map[*Program]int
	general   map[*Program]*compiled
}

// NewBinder leaves all to the reference if the options say so.
func NewBinder(environment *celenv.Environment, options rules.CELOptions) *Binder {
	b := &Binder{bound: map[*Program]int{}, general: map[*Program]*compiled{}}
	b.evaluator, b.newScope = environment.Evaluator(options)
	return b
}

// Bind takes a Constraint whose parameters have their defaults.
func (b *Binder) Bind(p *Program, constraint *rules.Object) *Constraint {
	c := &Constraint{Program: p, params: constraint, evaluator: b.evaluator}
	switch b.bound[p]++; {
	case b.evaluator == nil:
	case b.bound[p] <= maxSpecialised:
		c.compiled = p.compile(b.newScope(), constraint)
	default:
		if b.general[p] == nil {
			b.general[p] = p.compile(b.newScope(), nil)
		}
		c.compiled = b.general[p]
	}
	return c
}

// compiled is a program for the compiled evaluator. Its lists follow the program's.
type compiled struct {
	params, namespace                 fastcel.Input
	conditions, validations, messages []*fastcel.Expression
}

// compile takes the Constraint as a constant, unless it is nil.
func (p *Program) compile(scope *fastcel.Scope, constraint *rules.Object) *compiled {
	c := &compiled{params: scope.PerRun(plugincel.ParamsVarName), namespace: scope.PerRun(plugincel.NamespaceVarName)}
	if constraint != nil {
		scope.Constant(plugincel.ParamsVarName, (*jsondoc.Document)(constraint))
	}
	for _, variable := range p.variables {
		scope.Define(variable.Name, variable.AST)
	}
	for _, condition := range p.conditions {
		c.conditions = append(c.conditions, scope.Compile(condition.AST))
	}
	c.messages = make([]*fastcel.Expression, len(p.messages))
	for i, validation := range p.validations {
		c.validations = append(c.validations, scope.Compile(validation.AST))
		if p.messages[i] != nil {
			c.messages[i] = scope.Compile(p.messages[i].AST)
		}
	}
	return c
}

type inputsKey struct{ inCondition bool }

func (c *Constraint) start(ctx context.Context, input *celenv.Input, inCondition bool) *fastcel.Run {
	request, budget, namespace := input.Request, uint64(celenv.Budget), input.Namespace
	if inCondition {
		budget, namespace = celconfig.RuntimeCELCostBudgetMatchConditions, nil
	}
	inputs := rules.Memo(request, inputsKey{inCondition}, func() *celenv.RequestInputs {
		return &celenv.RequestInputs{Request: request, InCondition: inCondition}
	})
	run := c.evaluator.Start(ctx, inputs, budget)
	run.Set(c.compiled.params, celenv.CompiledValue(c.params))
	run.Set(c.compiled.namespace, celenv.CompiledValue(namespace))
	return run
}

// evaluateCompiled leaves every error to the reference, which has the words for it.
func (c *Constraint) evaluateCompiled(ctx context.Context, input *celenv.Input) (findings []rules.Finding, sure bool) {
	if applies, sure := c.conditionsHold(ctx, input); !applies || !sure {
		return nil, sure
	}
	run := c.start(ctx, input, false)
	defer run.Finish()
	for i, validation := range c.compiled.validations {
		holds, sure := run.Test(validation)
		var computed ref.Val
		switch message := c.compiled.messages[i]; {
		case !sure || message == nil:
		case holds:
			sure = run.Charge(message)
		default:
			computed, sure = run.Eval(message)
		}
		if !sure {
			return nil, false
		}
		if !holds {
			findings = append(findings, c.violation(i, computed))
		}
	}
	return findings, true
}

func (c *Constraint) conditionsHold(ctx context.Context, input *celenv.Input) (allHold, sure bool) {
	if len(c.conditions) == 0 {
		return true, true
	}
	run := c.start(ctx, input, true)
	defer run.Finish()
	allHold = true
	for _, condition := range c.compiled.conditions {
		holds, sure := run.Test(condition)
		if !sure {
			return false, false
		}
		allHold = allHold && holds
	}
	return allHold, true
}
