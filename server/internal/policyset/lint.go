package policyset

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/server/internal/engine"
)

// Lint returns all that Load would refuse, and as warnings what loads but is probably not meant.
func Lint(source Source, options Options, now time.Time) []manifest.Problem {
	l := compile(source, options)
	for _, entry := range l.entries {
		if entry.Rule.Lint != nil {
			l.warn(entry.source, entry.Rule.Lint()...)
		}
	}
	for _, lint := range l.linters {
		lint()
	}
	l.lintExceptions(now)
	l.lintUnusedObjects()
	return sortProblems(append(l.problems, l.warnings...))
}

func (l *loader) lintExceptions(now time.Time) {
	var names []string
	for _, policy := range l.policies {
		names = append(names, policy.name)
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
	for _, source := range l.others {
		if !source.isDefinition() && !l.paramKinds.Has(source.object.Kind()) {
			l.warn(source, strictjson.Mistake(field.NewPath("kind"), "has no effect: it is no policy, and no policy takes this kind as params"))
		}
	}
}
