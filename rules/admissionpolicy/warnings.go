package admissionpolicy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/cellint"
)

const unnamedDelete = "a deletecollection, as client libraries and a Namespace's deletion send it, has no request.name, " +
	"so it gets past this: test oldObject.metadata.name instead, or use a Rule"

// warnings finds, quickly, what an API server accepts but can never work.
func (s *policySet) warnings() (warnings []Problem) {
	for _, p := range s.policies {
		bindings := s.bindings[p.objectKey]
		if len(bindings) == 0 {
			warnings = append(warnings, warning(p.document, field.NewPath("metadata", "name"),
				fmt.Sprintf("no binding names this policy, so it does nothing: add a %s%s", p.kind, bindingSuffix)))
		}
		for i, condition := range p.conditions {
			if condition.References(plugincel.NamespaceVarName) {
				warnings = append(warnings, warning(p.document, specPath.Child("matchConditions").Index(i).Child("expression"),
					"namespaceObject is always null in an admission policy's match conditions: use a namespaceSelector or request.namespace, or read it in a variable"))
			}
		}
		if p.validating != nil {
			warnings = append(warnings, p.collectionBypasses(bindings)...)
		}
	}
	hints := map[string]func(string) string{validatingKind: suggest.Hints(s.namesOf(validatingKind)), mutatingKind: suggest.Hints(s.namesOf(mutatingKind))}
	for _, policy := range slices.SortedFunc(maps.Keys(s.bindings), func(a, b objectKey) int { return cmp.Compare(a.name, b.name) }) {
		if s.declared[policy] || policy.name == "" {
			continue
		}
		message := fmt.Sprintf("there is no %s %q, so this binding does nothing%s", policy.kind, policy.name,
			cmp.Or(hints[policy.kind](policy.name), "; add the policy, or delete the binding"))
		for _, b := range s.bindings[policy] {
			warnings = append(warnings, warning(b.document, specPath.Child("policyName"), message))
		}
	}
	return warnings
}

// collectionBypasses finds where a policy goes by the request's name in a DELETE.
func (p *policy) collectionBypasses(bindings []*binding) (warnings []Problem) {
	if !deletesCollections(p.match) {
		return nil
	}
	byName := func(document int, match registrationv1.MatchResources, path *field.Path) {
		for i, rule := range match.ResourceRules {
			if len(rule.ResourceNames) > 0 && deletesCollection(rule) {
				warnings = append(warnings, warning(document, path.Child("resourceRules").Index(i).Child("resourceNames"), unnamedDelete))
			}
		}
	}
	deletes := false
	for _, b := range bindings {
		deletes = deletes || deletesCollections(b.match)
		byName(b.document, b.match, bindingMatchPath)
	}
	if !deletes {
		return nil
	}
	byName(p.document, p.match, policyMatchPath)
	if at := p.program().NameReadInDelete(); at != nil {
		warnings = append(warnings, warning(p.document, at, unnamedDelete))
	}
	return warnings
}

func deletesCollections(match registrationv1.MatchResources) bool {
	return len(match.ResourceRules) == 0 || slices.ContainsFunc(match.ResourceRules, deletesCollection)
}

// deletesCollection leaves out subresources and Namespaces, which can only be deleted one by one.
func deletesCollection(rule registrationv1.NamedRuleWithOperations) bool {
	return resourcerule.Has(rule.Operations, registrationv1.Delete) && slices.ContainsFunc(rule.Resources, func(pattern string) bool {
		name, subresource := resourcerule.Split(pattern)
		return name != "namespaces" && resourcerule.Matches(subresource, "")
	})
}

func (p *policy) program() cellint.Program {
	program := cellint.Program{Compiler: p.compiler, Conditions: p.conditions}
	if p.validating != nil {
		program.Always = slices.Concat(p.validating.validations, p.validating.annotations)
		return program
	}
	for _, mutation := range p.mutating.mutations {
		program.OnObject = append(program.OnObject, mutation.Expression)
	}
	return program
}

// ignoresContainers does not go by the code, which most validations share.
func (p *policy) ignoresContainers(string) bool {
	trace := celenv.NewTrace(p.variables)
	for _, expression := range slices.Concat(p.validating.validations, p.validating.annotations) {
		trace.Add(expression)
	}
	for _, condition := range p.conditions {
		trace.Add(condition.Expression)
	}
	return !cellint.ReadsContainers(trace)
}

// codes lists those of the policy's findings.
func (p *policy) codes() []string {
	codes := []string{codeError}
	if p.validating != nil {
		for _, validation := range p.validating.spec.Validations {
			codes = append(codes, string(ptr.Deref(validation.Reason, metav1.StatusReasonInvalid)))
		}
	}
	return codes
}
