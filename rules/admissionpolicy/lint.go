package admissionpolicy

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/cellint"
)

// Lint finds likely mistakes that an API server would accept, in the order of the documents.
// It does not repeat what Compile refuses.
func Lint(documents []*rules.Object, environment rules.Environment) []Problem {
	set := load(documents, environment)
	var warnings []Problem
	for _, p := range set.policies {
		warnings = append(warnings, set.lintPolicy(p)...)
	}
	for policy, bindings := range set.bindings {
		if set.declared[policy] || policy.name == "" {
			continue
		}
		message := fmt.Sprintf("there is no %s %q, so this binding does nothing%s", policy.kind, policy.name, suggest.Hint(policy.name, set.namesOf(policy.kind)))
		for _, b := range bindings {
			warnings = append(warnings, warning(b.document, specPath.Child("policyName"), message))
		}
	}
	slices.SortStableFunc(warnings, func(a, b Problem) int { return cmp.Compare(a.Document, b.Document) })
	return warnings
}

func warning(document int, path *field.Path, message string) Problem {
	return Problem{Document: document, Err: strictjson.Mistake(path, message)}
}

func (s *policySet) namesOf(kind string) (names []string) {
	for key := range s.declared {
		if key.kind == kind {
			names = append(names, key.name)
		}
	}
	return names
}

func (s *policySet) lintPolicy(p *policy) (warnings []Problem) {
	linter := cellint.New(p.compiler, s.schemas, p.match)
	for _, err := range linter.TypeCheck(p.paramKind) {
		warnings = append(warnings, Problem{Document: p.document, Err: err})
	}
	bindings := s.bindings[p.objectKey]
	if len(bindings) == 0 {
		warnings = append(warnings, warning(p.document, field.NewPath("metadata", "name"), "no binding names this policy, so it does nothing"))
	}
	if p.validating != nil {
		warnings = append(warnings, lintBypasses(linter, p, bindings)...)
	}
	return warnings
}

// lintBypasses blames a binding only for what the policy itself would have matched.
func lintBypasses(linter *cellint.Linter, p *policy, bindings []*binding) (warnings []Problem) {
	own := linter.SubresourceBypasses()
	for _, bypass := range own {
		warnings = append(warnings, warning(p.document, specPath.Child("matchConstraints", "resourceRules"), bypass))
	}
	for _, b := range bindings {
		for _, bypass := range linter.SubresourceBypasses(b.match) {
			if !slices.Contains(own, bypass) {
				warnings = append(warnings, warning(b.document, specPath.Child("matchResources"), bypass))
			}
		}
	}
	return warnings
}
