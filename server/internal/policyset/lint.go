package policyset

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
	"github.com/gavel-policy/gavel/server/internal/engine"
	"github.com/gavel-policy/gavel/server/internal/match"
)

// Lint returns all that Load would refuse, and as warnings what loads but is probably not meant.
func Lint(options Options, now time.Time) []Problem {
	l := compile(options)
	for _, entry := range l.entries {
		if entry.Rule.Lint != nil {
			l.warn(entry.source, entry.Rule.Lint()...)
		}
	}
	if len(l.policyDocuments) > 0 {
		for _, problem := range admissionpolicy.Lint(objectsOf(l.policyDocuments), l.environment) {
			l.warn(l.policyDocuments[problem.Document], problem.Err)
		}
	}
	l.lintPolicyResources()
	l.lintExceptions(now)
	l.lintUnusedObjects()
	return sortProblems(append(l.problems, l.warnings...))
}

func (l *loader) warn(source document, errs ...*field.Error) {
	for _, err := range errs {
		problem := problemAt(source.Document, err)
		problem.Warning = true
		l.warnings = append(l.warnings, problem)
	}
}

// lintPolicyResources only warns of what a Rule is refused for, since an API server accepts it.
func (l *loader) lintPolicyResources() {
	for _, entry := range l.entries {
		if entry.Binding != "" {
			for _, miss := range match.Misses(entry.Rule.Match, specPath.Child("matchConstraints")) {
				l.warn(entry.source, miss.Err)
			}
		}
	}
}

func (l *loader) lintExceptions(now time.Time) {
	var names []string
	for _, source := range slices.Concat(l.ruleDocuments, l.policyDocuments) {
		if source.Kind == ruleKind || source.isPolicy() {
			names = append(names, source.Name)
		}
	}
	for _, exception := range l.exceptions {
		for i, name := range exception.Rules {
			if !slices.Contains(names, name) {
				l.warn(exception.source, strictjson.Mistake(specPath.Child("rules").Index(i),
					fmt.Sprintf("there is no rule %q%s", name, suggest.Hint(name, names))))
			}
		}
		end := exception.Expires.UTC().Format(time.RFC3339)
		switch {
		case exception.Expires.IsZero():
		case !now.Before(exception.Expires):
			l.warn(exception.source, strictjson.Mistake(specPath.Child("expires"), "expired at "+end+", and excuses nothing"))
		case exception.Expires.Sub(now) <= engine.ExpiryNotice:
			l.warn(exception.source, strictjson.Mistake(specPath.Child("expires"), "expires soon, at "+end))
		}
	}
}

// lintUnusedObjects finds what was put among the policies in the belief that it would do something there.
func (l *loader) lintUnusedObjects() {
	paramKinds := map[string]bool{}
	for _, source := range l.policyDocuments {
		paramKinds[source.object.Text("spec", "paramKind", "kind")] = true
	}
	for _, source := range l.others {
		if !source.isDefinition() && !paramKinds[source.Kind] {
			l.warn(source, strictjson.Mistake(field.NewPath("kind"), "has no effect: it is no policy, and no policy takes this kind as params"))
		}
	}
}
