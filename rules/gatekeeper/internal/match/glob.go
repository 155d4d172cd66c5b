package match

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
)

// Glob is a name that may have "*" at either end, or at both.
type Glob string

var validGlob = regexp.MustCompile(`^\*?[-:a-z0-9]*\*?$`)

func (g Glob) check(path *field.Path) field.ErrorList {
	if validGlob.MatchString(string(g)) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, string(g), `must be made of lower-case letters, digits, "-" and ":", with "*" only at its ends`)}
}

func checkGlobs(globs []Glob, path *field.Path) (errs field.ErrorList) {
	for i, glob := range globs {
		errs = append(errs, glob.check(path.Index(i))...)
	}
	return errs
}

func (g Glob) matches(name string) bool {
	rest, anyStart := strings.CutPrefix(string(g), "*")
	rest, anyEnd := strings.CutSuffix(rest, "*")
	switch {
	case anyStart && anyEnd:
		return strings.Contains(name, rest)
	case anyStart:
		return strings.HasSuffix(name, rest)
	case anyEnd:
		return strings.HasPrefix(name, rest)
	default:
		return name == rest
	}
}

// matchesObject also tries generateName, if whatever the API server appends to that would match.
func (g Glob) matchesObject(object *rules.Object) bool {
	return g.matches(object.Name()) || strings.HasSuffix(string(g), "*") && g.matches(object.Text("metadata", "generateName"))
}

func anyMatches(globs []Glob, name string) bool {
	return slices.ContainsFunc(globs, func(glob Glob) bool { return glob.matches(name) })
}
