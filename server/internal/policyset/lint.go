package policyset

import (
	"time"

	"github.com/gavel-policy/gavel/internal/expiry"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// Lint returns all that Load would refuse or warn of, and the warnings that are slow to find or depend on the time.
func Lint(source Source, options Options, now time.Time) []manifest.Problem {
	options.Now = now
	f := compileFiles(source, options)
	l := f.fork()
	l.add(f.check(source))
	l.lint()
	l.lintExpiries(now)
	return sortProblems(append(l.problems, l.warnings...))
}

// lint runs the slow checks.
func (c *compiled) lint() {
	for _, entry := range c.entries {
		if entry.Rule.Lint != nil {
			c.warnings = append(c.warnings, warningsOf(entry.source, entry.Rule.Lint()...)...)
		}
	}
	for _, lint := range c.linters {
		c.warnings = append(c.warnings, lint()...)
	}
}

func (l *loader) lintExpiries(now time.Time) {
	for _, exception := range l.exceptions {
		end := exception.Expires.UTC().Format(time.RFC3339)
		switch {
		case exception.Expires.IsZero():
		case !now.Before(exception.Expires):
			l.warn(exception.source, strictjson.Mistake(specPath.Child("expires"), "expired at "+end+", and excuses nothing: renew it, or delete it"))
		case exception.Expires.Sub(now) <= expiry.Notice:
			l.warn(exception.source, strictjson.Mistake(specPath.Child("expires"), "expires soon, at "+end))
		}
	}
}
