package native

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// Constraint is a program with one Constraint. It is immutable.
type Constraint struct {
	*Program
	params    *rules.Object
	evaluator *celenv.Evaluator
	compiled  *compiled
}

// Evaluate returns a finding for each false validation, with only its message and evidence set, and a failed one
// for each error. The namespace is namespaceObject, or nil.
func (c *Constraint) Evaluate(ctx context.Context, request *rules.Request, namespace *rules.Object) (findings []rules.Finding, _ error) {
	input := celenv.Input{Request: request, Params: c.params, Namespace: namespace, Variables: c.variables}
	if request.Explain {
		return c.reference(ctx, input), ctx.Err()
	}
	c.evaluator.Run(func() (sure bool) {
		findings, sure = c.evaluateCompiled(ctx, &input)
		return sure
	}, func() { findings = c.reference(ctx, input) })
	return findings, ctx.Err()
}

// reference evaluates with Kubernetes' own evaluator.
func (p *Program) reference(ctx context.Context, input celenv.Input) (findings []rules.Finding) {
	falseCondition, err := p.conditions.Match(ctx, input)
	if falseCondition != "" {
		return nil
	}
	scope := input.Scope(ctx, celenv.Budget)
	var outcomes []celenv.Outcome
	if err == nil {
		outcomes, err = scope.EvalAll(p.validations)
	}
	if err != nil {
		return []rules.Finding{failure(err)}
	}
	messages, err := input.Scope(ctx, scope.Remaining).EvalAll(p.messages)
	if err != nil {
		return []rules.Finding{failure(fmt.Errorf("failed messageExpression: %w", err))}
	}
	for i, outcome := range outcomes {
		switch {
		case outcome.Err != nil:
			findings = append(findings, failure(outcome.Err))
		case outcome.Value != types.True:
			finding := p.violation(i, messages[i].Value)
			if input.Request.Explain {
				finding.Evidence = scope.Evidence(p.validations[i], false)
			}
			findings = append(findings, finding)
		}
	}
	return findings
}

func failure(err error) rules.Finding { return rules.Finding{Message: err.Error(), Failed: true} }

func (p *Program) violation(index int, computed ref.Val) rules.Finding {
	source := &p.source.Validations[index]
	return rules.Finding{Message: cmp.Or(celenv.Message(computed), strings.TrimSpace(source.Message), "failed expression: "+strings.TrimSpace(source.Expression))}
}
