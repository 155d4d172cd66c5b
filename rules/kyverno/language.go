// Package kyverno runs Kyverno's CEL policies as they are written: ValidatingPolicies and MutatingPolicies, their
// Namespaced forms, and PolicyExceptions. It also runs the Tests of Kyverno's CLI.
package kyverno

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/testformat"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/clitest"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/policy"
)

type language struct{ clitest.Format }

var (
	_ rules.NamespacedLanguage = language{}
	_ testformat.NamedFormat   = language{}
)

// New returns the module.
func New() rules.Language { return language{} }

func (language) Name() string { return "kyverno" }

func (language) Compile(rules.Settings) (*rules.Rule, error) {
	return nil, errors.New("write a ValidatingPolicy or a MutatingPolicy as a document of its own, not as a Rule")
}

// Owns leaves alone a PolicyException of another group: other projects have kinds of that name.
func (language) Owns(kind schema.GroupVersionKind) bool {
	return kind.Group == policy.Domain || strings.HasSuffix(kind.Group, "."+policy.Domain) ||
		slices.Contains(policy.Kinds, kind.Kind) && (kind.Group == "" || strings.Contains(strings.ToLower(kind.Group), "kyverno"))
}

func (language) Resources() (resources []schema.GroupResource) {
	for _, kind := range policy.Kinds {
		resources = append(resources, schema.GroupResource{Group: policy.Group, Resource: kinds.GuessPlural(kind)})
	}
	return resources
}

func (language) IsNamespacedPolicy(kind schema.GroupVersionKind) bool {
	return policy.IsNamespaced(kind)
}

func (language) IsException(kind schema.GroupVersionKind) bool { return policy.IsException(kind) }

func (language) Excuses(exception, excused *rules.Object) bool {
	return policy.Excuses(exception, excused)
}

func (language) CompileDocuments(documents []*rules.Object, environment rules.Environment) rules.Compiled {
	set := policy.Load(documents, environment, nil)
	compiled := rules.Compiled{Problems: set.Problems, Warnings: set.Warnings}
	for _, each := range set.Policies {
		compiled.Policies = append(compiled.Policies, rules.Policy{
			Name: each.Name, Documents: each.Documents, MatchPath: policy.MatchPath, Bindings: each.Bindings(environment),
		})
	}
	return compiled
}
