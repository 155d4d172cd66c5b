// Package mutation gives Gatekeeper's mutators their meaning: Assign, AssignMetadata, ModifySet and AssignImage.
//
// Compile each document, and make a Set of those that compile. For a request's own object, the engine calls each
// mutator's Edit and repeats them all. Set.MutateGenerated does the same for an object that the engine never sees.
package mutation

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
)

var (
	specPath       = field.NewPath("spec")
	applyToPath    = specPath.Child("applyTo")
	locationPath   = specPath.Child("location")
	parametersPath = specPath.Child("parameters")
)

var compilers = map[string]func(m *Mutator, spec jsondoc.Value) field.ErrorList{
	"Assign":         (*Mutator).compileAssign,
	"AssignImage":    (*Mutator).compileAssignImage,
	"AssignMetadata": (*Mutator).compileAssignMetadata,
	"ModifySet":      (*Mutator).compileModifySet,
}

// Mutator is one compiled document.
type Mutator struct {
	// Name is Kind/name. Mutators run in its order, which is by kind and then by name.
	Name    string
	Matcher *match.Matcher
	// Warnings are what loads, but can never work.
	Warnings field.ErrorList

	// applyTo is nil for an AssignMetadata.
	applyTo  match.ApplyTo
	location location
	// conditions has an entry for each step of the location.
	conditions []condition
	// createsFrom is the first step that is created if it is missing.
	createsFrom int
	write       writeFunc
	// target is what the location must end in, or "" if the mutator overwrites anything.
	target shape
}

// NameOf gives a document's Kind/name.
func NameOf(document *rules.Object) string { return document.Kind().Kind + "/" + document.Name() }

// Compile reads a document of one of the four kinds.
func Compile(document *rules.Object) (*Mutator, field.ErrorList) {
	m, kind := &Mutator{Name: NameOf(document)}, document.Kind()
	if kind.Kind == "AssignImage" && kind.Version != "v1alpha1" {
		return nil, field.ErrorList{strictjson.Mistake(field.NewPath("apiVersion"), "AssignImage has only the version v1alpha1")}
	}
	if errs := compilers[kind.Kind](m, root(document).Member("spec")); len(errs) > 0 {
		return nil, errs
	}
	m.Warnings = append(m.Warnings, m.whyIdle()...)
	return m, nil
}

// commonSpec is what every kind has.
type commonSpec struct {
	Match    match.Spec `json:"match"`
	Location string     `json:"location"`
}

// bodySpec is what the kinds have that write outside metadata.
type bodySpec struct {
	commonSpec
	ApplyTo match.ApplyTo `json:"applyTo"`
}

// compileCommon leaves the location nil if it does not parse.
func (m *Mutator) compileCommon(spec commonSpec) (errs field.ErrorList) {
	m.Matcher, errs = match.Compile(spec.Match, specPath.Child("match"))
	if spec.Location == "" {
		return append(errs, field.Required(locationPath, ""))
	}
	var err error
	if m.location, err = parseLocation(spec.Location); err != nil {
		return append(errs, field.Invalid(locationPath, spec.Location, err.Error()))
	}
	m.conditions = make([]condition, len(m.location))
	for depth, s := range m.location {
		if s.isGlob() {
			m.createsFrom = depth + 1
		}
	}
	return errs
}

func (m *Mutator) compileBody(spec bodySpec, tests []pathTest, target shape) (errs field.ErrorList) {
	m.applyTo, m.target = spec.ApplyTo, target
	errs, m.Warnings = spec.ApplyTo.Check(applyToPath)
	if errs = append(errs, m.compileCommon(spec.commonSpec)...); m.location == nil {
		return errs
	}
	if why := m.whyNotWritable(); why != "" {
		errs = append(errs, field.Invalid(locationPath, spec.Location, why))
	}
	return append(errs, m.require(tests)...)
}

func (m *Mutator) whyNotWritable() string {
	last, parent := m.location.last(), m.location[max(0, len(m.location)-2)]
	switch {
	case m.location[0].name == "metadata":
		return "only an AssignMetadata may change metadata"
	case last.isGlob():
		return "may not end in *: name one item, or go on to a field of each"
	case last.isItem && m.target != "":
		return "must end in a field, not in a list's item"
	case parent.isItem && parent.name == last.name:
		return "may not change the key that it selects the item by"
	default:
		return ""
	}
}

// Edit applies the mutator once to the request's object, and returns the same pointer if that changes nothing.
// Skipped says why the mutator does not apply.
func (m *Mutator) Edit(request *rules.Request, source match.Source) (edited *rules.Object, skipped string, err error) {
	object := request.Object
	kind := object.Kind()
	switch {
	case object == nil:
		return object, "the request has no object", nil
	case m.applyTo != nil && !m.applyTo.Has(kind, request.Operation):
		return object, "applyTo does not name the kind, in this version and operation", nil
	case strings.HasSuffix(kind.Group, ".gatekeeper.sh"):
		return object, "Gatekeeper's own kinds are not mutated", nil
	}
	if skipped, err = m.Matcher.MismatchOf(object, request, source); skipped != "" || err != nil {
		return object, skipped, err
	}
	draft := jsondoc.NewDraft(root(object))
	if err := m.walk(draft, 0, request); err != nil {
		return nil, "", err
	}
	after, err := (*jsondoc.Document)(object).With(draft)
	if edited = (*rules.Object)(after); err != nil || edited == object {
		return edited, "", err
	}
	// An API server would refuse the patch without saying whose it is.
	if mistake := (defaults.Edit{Before: root(object), After: after.Root()}).CheckTypes(kind); mistake != nil {
		return nil, "", fmt.Errorf("the mutation gives no valid %s: %w", kind.Kind, mistake)
	}
	return edited, "", nil
}

func root(object *rules.Object) jsondoc.Value { return (*jsondoc.Document)(object).Root() }
