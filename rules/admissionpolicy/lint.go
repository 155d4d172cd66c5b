package admissionpolicy

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/cellint"
)

// Lint finds likely mistakes that an API server would accept, in the order of the documents.
// It does not repeat what Compile refuses.
func Lint(documents []*rules.Object, environment rules.Environment) []Problem {
	set := load(documents, environment)
	warnings := set.warnings()
	for _, p := range set.policies {
		warnings = append(warnings, set.lintPolicy(p)...)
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
	for _, err := range append(linter.TypeCheck(p.paramKind), linter.Atomics()...) {
		warnings = append(warnings, Problem{Document: p.document, Err: err})
	}
	if p.validating != nil {
		warnings = append(warnings, lintBypasses(linter, p, s.bindings[p.objectKey])...)
	}
	return warnings
}

// lintBypasses blames a binding only for what the policy itself would have matched.
func lintBypasses(linter *cellint.Linter, p *policy, bindings []*binding) (warnings []Problem) {
	own := linter.SubresourceBypasses()
	for _, bypass := range own {
		warnings = append(warnings, warning(p.document, policyMatchPath.Child("resourceRules"), bypass))
	}
	for _, b := range bindings {
		for _, bypass := range linter.SubresourceBypasses(b.match) {
			if !slices.Contains(own, bypass) {
				warnings = append(warnings, warning(b.document, bindingMatchPath, bypass))
			}
		}
	}
	return warnings
}
