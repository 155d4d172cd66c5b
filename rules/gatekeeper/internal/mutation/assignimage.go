package mutation

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
)

// image is a reference, cut as it is written: it gets no default domain or tag. The tag starts with ":" or "@".
type image struct {
	Domain string `json:"assignDomain"`
	Path   string `json:"assignPath"`
	Tag    string `json:"assignTag"`
}

func parseImage(reference string) (parsed image) {
	if first, rest, found := strings.Cut(reference, "/"); found && isDomain(first) {
		parsed.Domain, reference = first, rest
	}
	if at := strings.IndexAny(reference, ":@"); at >= 0 {
		reference, parsed.Tag = reference[:at], reference[at:]
	}
	parsed.Path = reference
	return parsed
}

func isDomain(text string) bool { return strings.ContainsAny(text, ".:") || text == "localhost" }

func (i image) String() string {
	if i.Domain == "" {
		return i.Path + i.Tag
	}
	return i.Domain + "/" + i.Path + i.Tag
}

func (m *Mutator) compileAssignImage(source jsondoc.Value) field.ErrorList {
	var spec struct {
		bodySpec
		Parameters struct {
			PathTests []pathTest `json:"pathTests"`
			image
		} `json:"parameters"`
	}
	if errs := strictjson.Decode(source, &spec, specPath); len(errs) > 0 {
		return errs
	}
	m.write = spec.Parameters.replaceParts
	return append(m.compileBody(spec.bodySpec, spec.Parameters.PathTests, shapeString), spec.Parameters.check()...)
}

var (
	validDomain = regexp.MustCompile(`^\w[-\w.]*(:\d+)?$`)
	validPath   = regexp.MustCompile(`^[-\w./]+$`)
	validTag    = regexp.MustCompile(`^(:[-\w.]+)?(@[-\w.+]+:[[:xdigit:]]+)?$`)
)

// check refuses parts that the next pass would cut differently, since the mutator would then never settle.
func (i image) check() (errs field.ErrorList) {
	refuse := func(name, value, why string) {
		errs = append(errs, field.Invalid(parametersPath.Child(name), value, why))
	}
	if i == (image{}) {
		errs = append(errs, field.Required(parametersPath, "give at least one of assignDomain, assignPath and assignTag"))
	}
	if i.Domain != "" && (!validDomain.MatchString(i.Domain) || !isDomain(i.Domain)) {
		refuse("assignDomain", i.Domain, `must be "localhost", or a host that has a dot or a port`)
	}
	switch {
	case i.Path != "" && !validPath.MatchString(i.Path):
		refuse("assignPath", i.Path, `must be made of letters, digits, "_", "-", "." and "/"`)
	case i.Domain == "" && parseImage(i.Path).Domain != "":
		refuse("assignPath", i.Path, "starts with what would be read as a domain: give that as assignDomain")
	}
	if !validTag.MatchString(i.Tag) {
		refuse("assignTag", i.Tag, `must be a tag that starts with ":", or a digest that starts with "@"`)
	}
	return errs
}

func (i image) replaceParts(place *jsondoc.Draft, _ *rules.Request) error {
	if place.Kind() != jsondoc.String && place.Kind() != jsondoc.Absent {
		return errors.New("is not a string")
	}
	old := parseImage(place.Base().Text())
	if replaced := (image{cmp.Or(i.Domain, old.Domain), cmp.Or(i.Path, old.Path), cmp.Or(i.Tag, old.Tag)}); replaced != old {
		place.Set(stringValue(replaced.String()))
	}
	return nil
}
