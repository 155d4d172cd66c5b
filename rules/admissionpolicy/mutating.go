package admissionpolicy

import (
	"context"
	"errors"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// mutatingPolicy is a compiled MutatingAdmissionPolicy.
type mutatingPolicy struct {
	*policy
	mutations []celenv.Mutation
	reinvoke  bool
	mutator   *celenv.Mutator
	// reads declares the schemas that the mutations need.
	reads []rules.Read
}

func (s *policySet) addMutatingPolicy(document int, source *registrationv1.MutatingAdmissionPolicy) field.ErrorList {
	spec := &source.Spec
	p := &mutatingPolicy{
		policy: s.newPolicy(document, mutatingKind, &source.ObjectMeta,
			commonSpec{spec.ParamKind, spec.MatchConstraints, spec.FailurePolicy, spec.MatchConditions, spec.Variables}),
		reinvoke: spec.ReinvocationPolicy == registrationv1.IfNeededReinvocationPolicy,
		mutator:  celenv.NewMutator(s.schemas, s.options, celenv.AsKubernetes),
	}
	p.mutating = p
	p.refuse(oneOf(specPath.Child("reinvocationPolicy"), spec.ReinvocationPolicy,
		registrationv1.IfNeededReinvocationPolicy, registrationv1.NeverReinvocationPolicy)...)
	if len(spec.Mutations) == 0 {
		p.refuse(field.Required(specPath.Child("mutations"), "must contain at least one item"))
	}
	for i, mutation := range spec.Mutations {
		p.mutations = append(p.mutations, p.compiler.Mutation(mutation, specPath.Child("mutations").Index(i), p.declarations()))
	}
	p.reads = s.schemas.Reads(p.match, p.mutations...)
	return s.keep(p.policy)
}

func skipsMutation(request *rules.Request) string {
	switch {
	case isExempt(request):
		return exemptReason
	case request.Operation == admissionv1.Delete:
		return "a mutating policy never sees a DELETE"
	default:
		return ""
	}
}

// mutationFailure reports an error, if there is one, with the reason that gives an API server's code, 403.
func mutationFailure(err error) rules.Result {
	if err == nil {
		return rules.Result{}
	}
	finding := failure(err)
	finding.Reason = metav1.StatusReasonForbidden
	return rules.Result{Findings: []rules.Finding{finding}}
}

// mutate runs the policy once for each of a binding's params, each time on the last one's output.
func (p *mutatingPolicy) mutate(ctx context.Context, request *rules.Request, source *paramSource) (*rules.Object, rules.Result, error) {
	if skipped := skipsMutation(request); skipped != "" {
		return request.Object, rules.Result{Skipped: skipped}, nil
	}
	params, err := source.find(request)
	if err != nil {
		return request.Object, mutationFailure(err), nil
	}
	input, err := p.input(request)
	if err != nil {
		return nil, rules.Result{}, err
	}
	var run mutationRun
	err = celenv.WithAccess(request, func(access *celenv.Access) {
		run = mutationRun{input: input, Result: rules.Result{Skipped: noParamsReason}}
		run.input.Access = access
		for _, run.input.Params = range params {
			run.invoke(ctx, p)
		}
	})
	if err := errors.Join(err, ctx.Err()); err != nil {
		return nil, rules.Result{}, err
	}
	return run.input.Request.Object, run.Result, nil
}

// mutationRun is one binding's progress. Its input has the object as mutated so far.
type mutationRun struct {
	rules.Result
	input celenv.Input
}

func (r *mutationRun) invoke(ctx context.Context, p *mutatingPolicy) {
	falseCondition, err := p.matchConditions(ctx, r.input)
	if err != nil {
		r.Findings = append(r.Findings, mutationFailure(err).Findings...)
		return
	}
	if falseCondition != "" {
		if r.Skipped != "" {
			r.Skipped = conditionIsFalse(falseCondition)
		}
		return
	}
	r.Skipped = ""
	for i := 0; i < len(p.mutations) && r.input.Request.Object != nil && ctx.Err() == nil; i++ {
		mutated, err := p.apply(ctx, r.input, i)
		if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
			// An API server refuses a patch that leaves no valid object, whatever the failure policy.
			r.Findings = append(r.Findings, rules.Finding{Code: codeError, Message: status.Error(), Reason: status.ErrStatus.Reason})
			return
		}
		if err != nil {
			r.Findings = append(r.Findings, mutationFailure(err).Findings...)
		} else if mutated != r.input.Request.Object {
			r.input.Request = r.input.Request.WithObject(mutated)
		}
	}
}

func (p *mutatingPolicy) apply(ctx context.Context, input celenv.Input, mutation int) (*rules.Object, error) {
	result, err := p.evaluate(ctx, input, mutation)
	if err != nil {
		return nil, err
	}
	edit := p.mutator.Edit(p.mutations[mutation], &input)
	if err := edit.Apply(ctx, result, nil); err != nil {
		return nil, err
	}
	return edit.Finish(ctx)
}
