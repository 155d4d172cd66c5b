package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/library"
)

// noBudget is for all of a policy's expressions together. Each still has Kubernetes' limit.
const noBudget = math.MaxInt64

// errUnworded is any error of the compiled evaluator's. Only the reference knows the text.
var errUnworded = errors.New("the expression failed")

// evaluation is one try at a policy, by either evaluator. It runs one program at a time.
type evaluation struct {
	*Policy
	ctx       context.Context
	namespace *rules.Object
	meter     *celenv.Meter
	// compiled chooses the evaluator. Once it is unsure, the outcome is void.
	compiled, unsure bool

	current *program
	input   celenv.Input
	allowed *rules.Object
	scope   *celenv.Scope
	run     *fastcel.Run
	cluster *library.Cluster
}

// begin starts on a program, whose variables are yet to be evaluated.
func (e *evaluation) begin(p *program, request *rules.Request, allowed *rules.Object) {
	e.current, e.allowed, e.cluster = p, allowed, nil
	e.input = celenv.Input{Namespace: e.namespace, Variables: p.variables, Meter: e.meter}
	if e.unsure = e.unsure || e.compiled && p.inputs == nil; !e.compiled {
		e.input.Extra = e.resolve
		e.scope = e.input.Scope(e.ctx, noBudget)
	}
	e.see(request)
}

// sharedInputs is the key under which all policies get the same inputs, and so share their work.
type sharedInputs struct{}

// see gives the next expressions their request. The compiled evaluator then evaluates variables anew.
func (e *evaluation) see(request *rules.Request) {
	if e.input.Request = request; !e.compiled {
		e.scope.SetRequest(request)
		return
	}
	if e.finish(); e.unsure {
		return
	}
	e.run = e.evaluator.Start(e.ctx, rules.Memo(request, sharedInputs{}, func() *celenv.RequestInputs { return &celenv.RequestInputs{Request: request} }), noBudget)
	e.run.Set(e.current.inputs.namespace, celenv.CompiledValue(e.namespace))
	e.run.Set(e.current.inputs.now, fastcel.Of(e.now()))
	e.run.Set(e.current.inputs.exceptions, celenv.CompiledValue(e.allowed))
}

func (e *evaluation) finish() {
	if e.run != nil {
		e.run.Finish()
		e.run = nil
	}
}

func (e *evaluation) now() ref.Val { return types.Timestamp{Time: e.input.Request.Now.UTC()} }

func (e *evaluation) resolve(name string) (ref.Val, bool) {
	switch name {
	case library.NowName:
		return e.now(), true
	case library.ExceptionsName:
		return celenv.Value(e.allowed), true
	case library.ResourceName:
		if e.cluster == nil {
			e.cluster = e.current.lookups.Cluster(e.input.Request.Facts, e.meter)
		}
		return e.cluster, true
	}
	return nil, false
}

func (e *evaluation) value(of *expression) (ref.Val, error) {
	if !e.compiled {
		outcome, err := e.scope.Eval(of.Expression)
		if outcome.Err != nil {
			return nil, e.reword(of, outcome.Err)
		}
		return outcome.Value, err
	}
	if !e.unsure {
		value, sure := e.run.Eval(of.compiled)
		if e.unsure = !sure; sure && !types.IsError(value) {
			return value, nil
		}
	}
	return nil, errUnworded
}

var variablePrefix = regexp.MustCompile(`^(composited variable "[^"]*" fails to evaluate: )+`)

// reword leaves of an error what CEL said, as Kyverno does, unless that may quote a Secret.
func (e *evaluation) reword(of *expression, err error) error {
	if err = e.withhold(of, err); errors.Unwrap(err) == nil {
		return err
	}
	return errors.New(variablePrefix.ReplaceAllString(errors.Unwrap(err).Error(), ""))
}

// withhold is about lookups. The scope knows of the request's own objects.
func (e *evaluation) withhold(of *expression, err error) error {
	if e.current.lookups.ReadsSecrets() {
		return e.input.Withhold(of.Expression, err)
	}
	return err
}

// valueAs is for an expression whose type the checker may not have known.
func valueAs[T types.Bool | types.String](e *evaluation, of *expression) (result T, _ error) {
	value, err := e.value(of)
	if err != nil {
		return result, err
	}
	result, fits := value.(T)
	if !fits {
		return result, fmt.Errorf("the result of %s has the type %s", strings.TrimSpace(of.Source), value.Type().TypeName())
	}
	return result, nil
}

// matchConditions gives the first false one, which beats any that fails.
func (e *evaluation) matchConditions() (falseCondition *expression, failure error) {
	for _, condition := range e.current.conditions {
		holds, err := valueAs[types.Bool](e, condition)
		if err == nil && holds == types.False {
			return condition, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, failure
}

// textOf words an error. The compiled evaluator cannot.
func (e *evaluation) textOf(err error) string {
	e.unsure = e.unsure || errors.Is(err, errUnworded)
	return err.Error()
}
