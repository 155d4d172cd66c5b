package admissionpolicy

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
)

// binding is a binding of either kind.
type binding struct {
	name     string
	document int
	policy   objectKey
	match    registrationv1.MatchResources
	paramRef *registrationv1.ParamRef
	actions  []registrationv1.ValidationAction
}

func (s *policySet) addValidatingBinding(document int, source *registrationv1.ValidatingAdmissionPolicyBinding) field.ErrorList {
	spec := &source.Spec
	b := &binding{source.Name, document, objectKey{validatingKind, spec.PolicyName}, matchOrAll(spec.MatchResources), spec.ParamRef, spec.ValidationActions}
	return append(s.addBinding(b, &source.ObjectMeta), validateActions(b.actions, specPath.Child("validationActions"))...)
}

func (s *policySet) addMutatingBinding(document int, source *registrationv1.MutatingAdmissionPolicyBinding) field.ErrorList {
	spec := &source.Spec
	// Only the alpha version has this default.
	if ref := spec.ParamRef; ref != nil && ref.ParameterNotFoundAction == nil && source.GroupVersionKind().Version == "v1alpha1" {
		ref.ParameterNotFoundAction = new(registrationv1.DenyAction)
	}
	deny := []registrationv1.ValidationAction{registrationv1.Deny}
	b := &binding{source.Name, document, objectKey{mutatingKind, spec.PolicyName}, matchOrAll(spec.MatchResources), spec.ParamRef, deny}
	return s.addBinding(b, &source.ObjectMeta)
}

func (s *policySet) addBinding(b *binding, metadata *metav1.ObjectMeta) field.ErrorList {
	s.bindings[b.policy] = append(s.bindings[b.policy], b)
	errs := validateMetadata(metadata)
	if path := specPath.Child("policyName"); b.policy.name == "" {
		errs = append(errs, field.Required(path, ""))
	} else {
		errs = append(errs, invalid(path, b.policy.name, validation.IsDNS1123Subdomain(b.policy.name))...)
	}
	if b.paramRef != nil {
		errs = append(errs, validateParamRef(b.paramRef, specPath.Child("paramRef"))...)
	}
	return append(errs, validateMatch(b.match, b.policy.kind, specPath.Child("matchResources"))...)
}

func validateParamRef(ref *registrationv1.ParamRef, path *field.Path) field.ErrorList {
	errs := append(invalid(path.Child("name"), ref.Name, content.IsPathSegmentName(ref.Name)), validateSelector(ref.Selector, path.Child("selector"))...)
	switch {
	case ref.Name != "" && ref.Selector != nil:
		errs = append(errs, field.Forbidden(path.Child("name"), "name and selector are mutually exclusive"))
	case ref.Name == "" && ref.Selector == nil:
		errs = append(errs, field.Required(path, "one of name or selector must be specified"))
	}
	var action registrationv1.ParameterNotFoundActionType
	if ref.ParameterNotFoundAction != nil {
		action = *ref.ParameterNotFoundAction
	}
	return append(errs, oneOf(path.Child("parameterNotFoundAction"), action, registrationv1.AllowAction, registrationv1.DenyAction)...)
}

func validateActions(actions []registrationv1.ValidationAction, path *field.Path) (errs field.ErrorList) {
	if len(actions) == 0 {
		return field.ErrorList{field.Required(path, "at least one of Deny, Warn and Audit")}
	}
	for i, action := range actions {
		errs = append(errs, oneOf(path.Index(i), action, registrationv1.Audit, registrationv1.Deny, registrationv1.Warn)...)
		if slices.Index(actions, action) < i {
			errs = append(errs, field.Duplicate(path.Index(i), action))
		}
	}
	if slices.Contains(actions, registrationv1.Deny) && slices.Contains(actions, registrationv1.Warn) {
		errs = append(errs, field.Invalid(path, actions, "must not contain both Deny and Warn"))
	}
	return errs
}

// bind makes the rules. As in an API server, a policy with no binding does nothing, and so does a binding with no policy.
func (s *policySet) bind() (bound []Binding) {
	var compiled []*policy
	for _, p := range s.policies {
		p.operations = p.program().CheckOperations()
		if p.mutating != nil {
			// It is never run in a DELETE, and nor are its conditions.
			delete(p.operations, admissionv1.Delete)
		}
		p.compiler = nil
		bindings := s.bindings[p.objectKey]
		if len(bindings) == 0 {
			continue
		}
		sources := s.paramSources(p, bindings)
		if guard, needed := p.guard(bindings, sources); needed {
			bound = append(bound, guard)
		}
		for i, b := range bindings {
			bound = append(bound, Binding{p.name, b.name, p.rule(sources[i]), b.match, b.actions, p.failurePolicy, p.recheck(sources[i])})
		}
		for _, source := range sources {
			p.fileParams = append(p.fileParams, source.allInFiles()...)
		}
		compiled = append(compiled, p)
	}
	s.chooseEvaluators(compiled)
	return bound
}

func (p *policy) rule(params *paramSource) *rules.Rule {
	rule := &rules.Rule{
		Match:      p.match,
		Reads:      append(p.uses.Reads(), params.reads()...),
		Prefetch:   append(p.uses.Prefetch(), params.prefetch()...),
		ReadsUser:  p.readsUser,
		Codes:      p.codes(),
		Operations: p.operations,
	}
	if p.validating != nil {
		rule.IgnoresContainers = p.ignoresContainers
		rule.Validate = func(ctx context.Context, request *rules.Request) (rules.Result, error) {
			return p.validating.validate(ctx, request, params)
		}
		return rule
	}
	rule.Reads = append(rule.Reads, p.mutating.reads...)
	rule.Reinvoke = p.mutating.reinvoke
	rule.MutateWith(func(ctx context.Context, request *rules.Request) (*rules.Object, rules.Result, error) {
		return p.mutating.mutate(ctx, request, params)
	})
	return rule
}

// recheck is nil where it could deny nothing.
func (p *policy) recheck(params *paramSource) func(context.Context, *rules.Request) (rules.Result, error) {
	if p.mutating == nil || p.failurePolicy == registrationv1.Ignore {
		return nil
	}
	conditionsOnly := &mutatingPolicy{policy: p}
	return func(ctx context.Context, request *rules.Request) (rules.Result, error) {
		_, result, err := conditionsOnly.mutate(ctx, request, params)
		return result, err
	}
}

// guard is needed when the paramKind may be unknown, that would deny, and no binding is sure to notice.
// It asks what the first binding asks, and so costs no further read.
func (p *policy) guard(bindings []*binding, sources []*paramSource) (Binding, bool) {
	params := sources[0]
	if params.kindKnown || p.failurePolicy == registrationv1.Ignore || slices.ContainsFunc(bindings, func(b *binding) bool { return matchesAll(b.match) }) {
		return Binding{}, false
	}
	check := func(request *rules.Request) error {
		if isExempt(request) {
			return nil
		}
		if _, err := params.find(request); errors.Is(err, errUnknownKind) {
			return err
		}
		return nil
	}
	rule := &rules.Rule{Match: p.match, Reads: params.reads(), Prefetch: params.prefetch(), Codes: []string{codeError}}
	if p.validating != nil {
		rule.Validate = func(_ context.Context, request *rules.Request) (rules.Result, error) {
			return rules.Result{}, check(request)
		}
	} else {
		rule.MutateWith(func(_ context.Context, request *rules.Request) (*rules.Object, rules.Result, error) {
			if skipped := skipsMutation(request); skipped != "" {
				return request.Object, rules.Result{Skipped: skipped}, nil
			}
			return request.Object, mutationFailure(check(request)), nil
		})
	}
	return Binding{Policy: p.name, Rule: rule, Actions: bindings[0].actions, FailurePolicy: p.failurePolicy}, true
}
