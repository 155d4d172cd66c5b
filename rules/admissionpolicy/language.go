package admissionpolicy

import (
	"errors"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/rules"
)

type language struct{}

// New returns the module for Kubernetes' admission policies. A server has it without being given it.
func New() rules.Language { return language{} }

func (language) Name() string { return registrationv1.GroupName }

func (language) Compile(rules.Settings) (*rules.Rule, error) {
	return nil, errors.New("write an admission policy and its binding as documents of their own, not as a Rule")
}

func (language) Owns(kind schema.GroupVersionKind) bool {
	return kind.Group == registrationv1.GroupName || strings.HasPrefix(kind.Kind, validatingKind) || strings.HasPrefix(kind.Kind, mutatingKind)
}

func (language) Resources() (resources []schema.GroupResource) {
	for _, name := range []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings", "mutatingadmissionpolicies", "mutatingadmissionpolicybindings"} {
		resources = append(resources, registrationv1.Resource(name))
	}
	return resources
}

// ParamKinds lets the loader find params among the documents that another language owns.
func (language) ParamKinds(documents []*rules.Object) (kinds []schema.GroupVersionKind) {
	for _, document := range documents {
		if params := document.Get("spec", "paramKind"); params.IsSet() {
			kinds = append(kinds, schema.FromAPIVersionAndKind(params.Get("apiVersion").Text(), params.Get("kind").Text()))
		}
	}
	return kinds
}

func (l language) CompileDocuments(documents []*rules.Object, environment rules.Environment) rules.Compiled {
	set := load(documents, environment)
	compiled := rules.Compiled{Problems: set.problems, Warnings: set.warnings(), Lint: func() []Problem { return Lint(documents, environment) }}
	compiled.ParamKinds = l.ParamKinds(documents)
	var bindings []Binding
	if len(set.problems) == 0 {
		bindings = set.bind()
	}
	indexes := map[objectKey]int{}
	for i, document := range documents {
		indexes[objectKey{document.Kind().Kind, document.Name()}] = i
	}
	bound := map[objectKey][]rules.Binding{}
	for _, binding := range bindings {
		key := objectKey{validatingKind, binding.Policy}
		if binding.Rule.Mutate != nil {
			key.kind = mutatingKind
		}
		converted := binding.forEngine()
		if !converted.Passive {
			converted.Document, converted.MatchPath = indexes[objectKey{key.kind + bindingSuffix, binding.Name}], bindingMatchPath
		}
		bound[key] = append(bound[key], converted)
	}
	bindingDocuments := map[objectKey][]int{}
	for i, document := range documents {
		if kind, isBinding := strings.CutSuffix(document.Kind().Kind, bindingSuffix); isBinding {
			key := objectKey{kind, document.Text("spec", "policyName")}
			bindingDocuments[key] = append(bindingDocuments[key], i)
		}
	}
	for i, document := range documents {
		if key := (objectKey{document.Kind().Kind, document.Name()}); key.kind == validatingKind || key.kind == mutatingKind {
			compiled.Policies = append(compiled.Policies, rules.Policy{
				Name: key.name, Documents: append([]int{i}, bindingDocuments[key]...), MatchPath: policyMatchPath, Bindings: bound[key],
			})
		}
	}
	slices.SortStableFunc(compiled.Policies, func(a, b rules.Policy) int { return strings.Compare(a.Name, b.Name) })
	return compiled
}

func (b Binding) forEngine() rules.Binding {
	b.Rule.Recheck = b.Recheck
	binding := rules.Binding{
		Name: b.Name, Rule: b.Rule, Match: b.Match, Actions: b.Actions, FailurePolicy: b.FailurePolicy, Passive: b.Name == "",
		ErrorActions: []registrationv1.ValidationAction{registrationv1.Deny},
	}
	if b.Rule.Mutate != nil {
		// An API server selects all its mutating policies before it runs any of them.
		binding.MatchGroup = registrationv1.GroupName
	} else {
		binding.ErrorReason = metav1.StatusReasonInvalid
	}
	return binding
}
