package admissionpolicy

import (
	"context"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const (
	maxAnnotations               = 20
	maxAnnotationExpressionBytes = 5 * 1024
)

// validatingPolicy is a compiled ValidatingAdmissionPolicy.
type validatingPolicy struct {
	*policy
	spec *registrationv1.ValidatingAdmissionPolicySpec
	// messages has one entry for each validation: nil where that has no messageExpression.
	validations, messages, annotations []*celenv.Expression
}

// outcomes is what a policy's expressions gave. The lists follow the policy's own, and may end early:
// a validation left out holds, and an annotation left out is null.
type outcomes struct {
	// falseCondition, when set, names the match condition that kept the rest from running.
	falseCondition string
	// err replaces all else: the match conditions failed, a budget ran out or the request was cancelled.
	err                                error
	validations, messages, annotations []celenv.Outcome
	// messagesErr says that the budget ran out during the messages, which fails even validations that hold.
	messagesErr error
	// evidence follows the validations when the request asks for an explanation.
	evidence [][]rules.Evidence
}

func (s *policySet) addValidatingPolicy(document int, source *registrationv1.ValidatingAdmissionPolicy) field.ErrorList {
	spec := &source.Spec
	p := &validatingPolicy{spec: spec, policy: s.newPolicy(document, validatingKind, &source.ObjectMeta,
		commonSpec{spec.ParamKind, spec.MatchConstraints, spec.FailurePolicy, spec.MatchConditions, spec.Variables})}
	p.validating = p
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		p.refuse(field.Required(specPath.Child("validations"), "validations or auditAnnotations must contain at least one item"))
	}
	for i, validation := range spec.Validations {
		p.compileValidation(validation, specPath.Child("validations").Index(i))
	}
	p.compileAnnotations(specPath.Child("auditAnnotations"))
	return s.keep(p.policy)
}

func (p *validatingPolicy) compileValidation(source registrationv1.Validation, path *field.Path) {
	p.validations = append(p.validations, p.compiler.Compile(source.Expression, path.Child("expression"), p.declarations(), cel.BoolType))
	var message *celenv.Expression
	if source.MessageExpression != "" {
		message = p.compiler.Compile(source.MessageExpression, path.Child("messageExpression"), celenv.Declarations{Params: p.hasParams()}, cel.StringType)
	}
	p.messages = append(p.messages, message)
	switch text := strings.TrimSpace(source.Message); {
	case text == "" && source.Message != "":
		p.refuse(field.Invalid(path.Child("message"), source.Message, "must not be blank"))
	case strings.ContainsAny(text, "\r\n"):
		p.refuse(field.Invalid(path.Child("message"), source.Message, "must not contain line breaks"))
	}
	p.refuse(optionalOneOf(path.Child("reason"), source.Reason,
		metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)...)
}

func (p *validatingPolicy) compileAnnotations(path *field.Path) {
	if count := len(p.spec.AuditAnnotations); count > maxAnnotations {
		p.refuse(field.TooMany(path, count, maxAnnotations))
	}
	keys := sets.New[string]()
	for i, source := range p.spec.AuditAnnotations {
		keyPath, valuePath := path.Index(i).Child("key"), path.Index(i).Child("valueExpression")
		p.refuse(invalid(keyPath, source.Key, validation.IsQualifiedName(p.name+"/"+source.Key))...)
		if keys.Has(source.Key) {
			p.refuse(field.Duplicate(keyPath, source.Key))
		}
		keys.Insert(source.Key)
		if len(strings.TrimSpace(source.ValueExpression)) > maxAnnotationExpressionBytes {
			p.refuse(field.TooLong(valuePath, "", maxAnnotationExpressionBytes))
		}
		p.annotations = append(p.annotations, p.compiler.Compile(source.ValueExpression, valuePath, p.declarations(), cel.StringType, cel.NullType))
	}
}

// reference evaluates as an API server does. Each list of expressions computes the variables anew.
func (p *validatingPolicy) reference(ctx context.Context, input celenv.Input) (out outcomes) {
	if out.falseCondition, out.err = p.conditions.Match(ctx, input); out.falseCondition != "" || out.err != nil {
		return out
	}
	scope := input.Scope(ctx, celenv.Budget)
	if out.validations, out.err = scope.EvalAll(p.validations); out.err != nil {
		return out
	}
	// Messages and annotations get no authorizer, even through a variable.
	input.Access = nil
	out.messages, out.messagesErr = input.Scope(ctx, scope.Remaining).EvalAll(p.messages)
	out.annotations, out.err = input.Scope(ctx, celenv.Budget).EvalAll(p.annotations)
	return out
}

// validate evaluates the policy once for each of a binding's params.
func (p *validatingPolicy) validate(ctx context.Context, request *rules.Request, source *paramSource) (rules.Result, error) {
	if isExempt(request) {
		return rules.Result{Skipped: exemptReason}, nil
	}
	params, err := source.find(request)
	if err != nil {
		return rules.Result{}, err
	}
	if len(params) == 0 {
		return rules.Result{Skipped: noParamsReason}, nil
	}
	input, err := p.input(request)
	if err != nil {
		return rules.Result{}, err
	}
	var found report
	for _, input.Params = range params {
		var out outcomes
		if p.uses.Authorizer {
			out, err = p.evaluateWithAccess(ctx, input)
		} else {
			out = p.evaluate(ctx, input)
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return rules.Result{}, err
		}
		if request.Explain {
			out.evidence = p.explain(ctx, input, out.validations)
		}
		found.add(p, &out)
	}
	return found.result()
}

func (p *validatingPolicy) evaluateWithAccess(ctx context.Context, input celenv.Input) (out outcomes, err error) {
	err = celenv.WithAccess(input.Request, func(access *celenv.Access) {
		input.Access = access
		out = p.evaluate(ctx, input)
	})
	return out, err
}

// explain runs the false validations again for the values behind them.
func (p *validatingPolicy) explain(ctx context.Context, input celenv.Input, validations []celenv.Outcome) [][]rules.Evidence {
	evidence := make([][]rules.Evidence, len(validations))
	// The evaluation has already had every access review that this asks for.
	_ = celenv.WithAccess(input.Request, func(access *celenv.Access) {
		input.Access = access
		scope := input.Scope(ctx, celenv.Budget)
		for i, outcome := range validations {
			if outcome.Value == types.False {
				evidence[i] = scope.Evidence(p.validations[i], p.paramKind.Kind == "Secret")
			}
		}
	})
	return evidence
}
