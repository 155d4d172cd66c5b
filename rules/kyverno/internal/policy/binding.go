package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/library"
)

// The codes of findings. The second is also the engine's for a rule's error.
const (
	codeForbidden = string(metav1.StatusReasonForbidden)
	codeError     = "Error"
)

// boundPolicy is a policy as the engine runs it.
type boundPolicy struct {
	*Policy
	uses celenv.Uses
}

// Bindings is empty for a policy that has a mistake, or does not run in the environment.
func (p *Policy) Bindings(environment rules.Environment) []rules.Binding {
	if p.program == nil || p.skipsAdmission && (p.Mutates || !environment.Audit) {
		return nil
	}
	binding := rules.Binding{Rule: p.rule()}
	if !p.Mutates {
		binding.Actions, binding.Label = p.actions, "Policy "+p.Source.Name()
	}
	if p.ignoresFailure {
		binding.FailurePolicy = registrationv1.Ignore
	}
	// This keeps other namespaces' writes from the webhook, unless the engine does.
	if p.namespace != "" && environment.Namespace == "" {
		binding.Match.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: p.namespace}}
	}
	return []rules.Binding{binding}
}

func (p *Policy) rule() *rules.Rule {
	bound, rule := &boundPolicy{Policy: p}, &rules.Rule{Match: withoutNames(p.match), Codes: []string{codeForbidden}}
	programs := []*program{p.program}
	for _, resource := range slices.Sorted(maps.Keys(p.forControllers)) {
		programs = append(programs, p.forControllers[resource])
	}
	for _, each := range p.exceptions {
		programs = append(programs, each.program)
	}
	all := library.Lookups{}
	for _, each := range programs {
		bound.uses.Namespace, rule.ReadsUser = bound.uses.Namespace || each.readsNamespace, rule.ReadsUser || each.readsUser
		all.Add(each.lookups.Reads...)
	}
	var mutations []celenv.Mutation
	for _, m := range p.program.mutations {
		mutations = append(mutations, celenv.Mutation{Type: m.patchType})
	}
	rule.Reads, rule.Prefetch = slices.Concat(bound.uses.Reads(), all.Reads, p.schemas.Reads(p.match, mutations...)), bound.uses.Prefetch()
	if p.Mutates {
		rule.MutateWith(bound.mutate)
	} else {
		rule.Validate = bound.validate
	}
	return rule
}

func (b *boundPolicy) run(ctx context.Context, request *rules.Request) (_ *Outcome, err error) {
	var namespace *rules.Object
	if b.uses.Namespace {
		if namespace, err = celenv.NamespaceView(request); err != nil {
			return nil, err
		}
	}
	outcome := b.Run(ctx, request, namespace)
	return outcome, ctx.Err()
}

func (b *boundPolicy) validate(ctx context.Context, request *rules.Request) (rules.Result, error) {
	outcome, err := b.run(ctx, request)
	if err != nil {
		return rules.Result{}, err
	}
	result := rules.Result{Skipped: outcome.Skipped, AuditAnnotations: outcome.annotations}
	switch outcome.Result {
	case Fail:
		result.Findings = []rules.Finding{{Code: codeForbidden, Message: fmt.Sprintf("Policy %s failed: %s", b.Source.Name(), outcome.Message)}}
	case Error:
		// Ignore does not excuse a validation's error, so the engine must take that for a violation.
		failed := !b.ignoresFailure || outcome.stage == inConditions
		result.Findings = []rules.Finding{{Code: codeError, Message: fmt.Sprintf("Policy %s error: %s", b.Source.Name(), outcome.Message), Failed: failed}}
	default:
	}
	return result, nil
}

func (b *boundPolicy) mutate(ctx context.Context, request *rules.Request) (*rules.Object, rules.Result, error) {
	outcome, err := b.run(ctx, request)
	if err != nil {
		return nil, rules.Result{}, err
	}
	edited := request.Object
	if outcome.Object != nil {
		// An API server drops the unknown fields of a webhook's patch, but fails on a wrong type whatever the failure policy.
		edited = outcome.Object
		if mistake := (defaults.Edit{Before: documentOf(request.Object).Root(), After: documentOf(edited).Root()}).CheckTypes(request.Target.Kind); mistake != nil {
			outcome = &Outcome{Result: Error, Message: fmt.Sprintf("%s: the mutated object: %v", inMutations, mistake)}
		}
	}
	if outcome.Result == Error {
		return nil, rules.Result{}, fmt.Errorf("Resource: %s/%s, Kind: %s, Errors: [Policy %s: %s]", //nolint:staticcheck // These are Kyverno's words.
			request.Namespace, request.Name, request.Target.Kind.Kind, b.Source.Name(), outcome.Message)
	}
	return edited, rules.Result{Skipped: outcome.Skipped}, nil
}
