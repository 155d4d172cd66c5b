package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

// Result is as in Kyverno's reports and tests.
type Result string

// The results. Only reports and tests have Warn.
const (
	Pass  Result = "pass"
	Fail  Result = "fail"
	Error Result = "error"
	Skip  Result = "skip"
	Warn  Result = "warn"
)

// stage is where an error arose, in Kyverno's words.
type stage string

const (
	inConditions  stage = "failed to load context"
	inValidations stage = "error"
	inMutations   stage = "failed to evaluate policy"
)

// Outcome is what a policy makes of a request.
type Outcome struct {
	Result Result
	// Message is that of a failure or an error, as Kyverno reports it.
	Message string
	// Skipped says why the policy's validations or mutations did not run.
	Skipped string
	// Object is set if the policy has changed it.
	Object *rules.Object

	stage       stage
	annotations map[string]string
}

// Run judges a request that the policy selects. The namespace is namespaceObject, and may be nil.
func (p *Policy) Run(ctx context.Context, request *rules.Request, namespace *rules.Object) (outcome *Outcome) {
	if why := p.whyOutside(request); why != "" {
		return &Outcome{Result: Skip, Skipped: why}
	}
	try := func(compiled bool) (sure bool) {
		e := &evaluation{Policy: p, ctx: ctx, namespace: namespace, meter: celenv.NewMeter(ctx, p.costLimit), compiled: compiled}
		defer e.finish()
		outcome = e.judge(request)
		return !e.unsure
	}
	p.evaluator.Run(func() bool { return try(true) }, func() { try(false) })
	return outcome
}

func (e *evaluation) failure(at stage, err error) *Outcome {
	if e.Mutates {
		at = inMutations
	}
	return &Outcome{Result: Error, Message: string(at) + ": " + e.textOf(err), stage: at}
}

func (e *evaluation) judge(request *rules.Request) *Outcome {
	allowed, outcome := e.applyExceptions(request)
	if outcome != nil {
		return outcome
	}
	controller, isController := e.controllers.ByResource(request.Target.Resource.GroupResource())
	switch {
	case !isController:
		return e.runProgram(e.program, request, allowed)
	case !e.Mutates:
		return e.runProgram(e.forControllers[controller.Resource], request, allowed)
	default:
		return e.mutateTemplate(controller, request, allowed)
	}
}

func (e *evaluation) runProgram(p *program, request *rules.Request, allowed *rules.Object) *Outcome {
	e.begin(p, request, allowed)
	switch falseCondition, err := e.matchConditions(); {
	case err != nil:
		return e.failure(inConditions, err)
	case falseCondition != nil:
		return &Outcome{Result: Skip, Skipped: "match condition " + falseCondition.Name + " is false"}
	case e.Mutates:
		return e.mutate(request)
	default:
		return e.validate()
	}
}

// validate ends at the first validation that does not hold.
func (e *evaluation) validate() *Outcome {
	for i, v := range e.current.validations {
		holds, err := valueAs[types.Bool](e, v.expression)
		if err != nil {
			return e.failure(inValidations, err)
		}
		if !holds {
			message := cmp.Or(e.messageOf(v), fmt.Sprint("CEL expression validation failed at index ", i))
			return &Outcome{Result: Fail, Message: message, annotations: e.annotate()}
		}
	}
	return &Outcome{Result: Pass}
}

func (e *evaluation) messageOf(v validation) string {
	if v.messageExpression == nil {
		return v.message
	}
	message, err := valueAs[types.String](e, v.messageExpression)
	if err != nil {
		return "failed to evaluate message expression: " + e.textOf(err)
	}
	return string(message)
}

// annotate leaves out an annotation that is null or fails: the policy has already failed.
func (e *evaluation) annotate() (annotations map[string]string) {
	for _, annotation := range e.current.annotations {
		if value, _ := valueAs[types.String](e, annotation); value != "" {
			if annotations == nil {
				annotations = map[string]string{}
			}
			annotations[annotation.Name] = string(value)
		}
	}
	return annotations
}

func (e *evaluation) mutateTemplate(controller workload.Kind, request *rules.Request, allowed *rules.Object) *Outcome {
	if followsItsController(request.Object, controller) {
		return &Outcome{Result: Skip, Skipped: "the template of a ReplicaSet must stay the same as its controller's"}
	}
	view, err := templateRequest(request, controller)
	if err == nil {
		err = e.meter.SpendToConvert(documentOf(view.Object).Root())
	}
	if err != nil {
		return e.failure(inMutations, err)
	}
	outcome := e.runProgram(e.program, view, allowed)
	if outcome.Object != nil {
		if outcome.Object, err = withTemplate(request.Object, controller, view.Object, outcome.Object); err != nil {
			return e.failure(inMutations, err)
		}
	}
	return outcome
}

// mutate gives each mutation the last one's output. An error discards all.
func (e *evaluation) mutate(request *rules.Request) *Outcome {
	received := request.Object
	if received == nil {
		return &Outcome{Result: Skip, Skipped: "there is no object to change"}
	}
	for _, m := range e.current.mutations {
		if request != e.input.Request {
			if err := e.meter.SpendToConvert(documentOf(request.Object).Root()); err != nil {
				return e.failure(inMutations, err)
			}
			e.see(request)
		}
		// A variable keeps its first value, which only the reference remembers.
		e.unsure = e.unsure || e.compiled && m.sharesVariables && request.Object != received
		mutated, err := e.apply(m)
		if err != nil {
			return e.failure(inMutations, err)
		}
		if mutated != request.Object {
			request = request.WithObject(mutated)
		}
	}
	if request.Object.SameAt(received) {
		return &Outcome{Result: Pass}
	}
	return &Outcome{Result: Pass, Object: request.Object}
}

func (e *evaluation) apply(m mutation) (*rules.Object, error) {
	result, err := e.patchOf(m)
	if err != nil {
		return nil, err
	}
	if m.patchType == registrationv1.PatchTypeJSONPatch && !result.IsList() {
		return nil, errors.New("the result of a JSONPatch is no list of operations")
	}
	edit := e.mutator.Edit(celenv.Mutation{Type: m.patchType, Expression: m.Expression}, &e.input)
	if err := edit.Apply(e.ctx, result, nil); err != nil {
		return nil, e.withhold(m.expression, err)
	}
	return edit.Patched()
}

func (e *evaluation) patchOf(m mutation) (result fastcel.Value, _ error) {
	if !e.compiled {
		value, err := e.value(m.expression)
		return fastcel.Of(value), err
	}
	sure := false
	if !e.unsure {
		result, sure = e.run.EvalInPlace(m.compiled)
	}
	if !sure {
		return result, errUnworded
	}
	return result, nil
}
