// Package expansion gives Gatekeeper's ExpansionTemplates their meaning: it makes of a request's object the children
// that a controller would, such as a Deployment's Pod, for Constraints to judge.
//
// Compile each document, and make a Set of those that compile. A Constraint is also sent the kinds of Set.Parents,
// declares Set.Reads, and judges each of Set.Children as match.Generated.
package expansion

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

var (
	specPath          = field.NewPath("spec")
	generatedKindPath = specPath.Child("generatedGVK")
)

// Template is one compiled ExpansionTemplate.
type Template struct {
	Name string
	// Warnings are what loads, but can never work.
	Warnings field.ErrorList

	applyTo   match.ApplyTo
	source    []string
	generated schema.GroupVersionKind
	action    string
}

// Compile reads an ExpansionTemplate.
func Compile(document *rules.Object) (*Template, field.ErrorList) {
	var spec struct {
		ApplyTo        match.ApplyTo `json:"applyTo"`
		TemplateSource string        `json:"templateSource"`
		GeneratedGVK   struct {
			Group   string `json:"group"`
			Version string `json:"version"`
			Kind    string `json:"kind"`
		} `json:"generatedGVK"`
		EnforcementAction string `json:"enforcementAction"`
	}
	if errs := strictjson.Decode(root(document).Member("spec"), &spec, specPath); len(errs) > 0 {
		return nil, errs
	}
	errs, warnings := spec.ApplyTo.Check(specPath.Child("applyTo"))
	require := func(value string, path *field.Path) {
		if value == "" {
			errs = append(errs, field.Required(path, ""))
		}
	}
	require(spec.TemplateSource, specPath.Child("templateSource"))
	require(spec.GeneratedGVK.Version, generatedKindPath.Child("version"))
	require(spec.GeneratedGVK.Kind, generatedKindPath.Child("kind"))
	if spec.EnforcementAction != "" {
		errs = append(errs, choice.Check(specPath.Child("enforcementAction"), spec.EnforcementAction, "deny", "warn", "dryrun")...)
	}
	if len(errs) > 0 {
		return nil, errs
	}
	return &Template{
		Name: document.Name(), Warnings: warnings,
		applyTo: spec.ApplyTo, source: strings.Split(spec.TemplateSource, "."), generated: schema.GroupVersionKind(spec.GeneratedGVK), action: spec.EnforcementAction,
	}, nil
}

// expands goes by the kind alone: an ExpansionTemplate has no operations.
func (t *Template) expands(kind schema.GroupVersionKind) bool { return t.applyTo.Has(kind, "") }

// generate makes the child of a request's object, as the request that would write it.
func (t *Template) generate(parent *rules.Request) (*rules.Request, error) {
	source := root(parent.Object).Get(t.source...)
	if source.Kind() != jsondoc.Object {
		return nil, fmt.Errorf("the %s has no map at %s", parent.Object.Kind().Kind, strings.Join(t.source, "."))
	}
	child := &rules.Request{
		UID: parent.UID, Operation: parent.Operation, Target: rules.Target{Kind: t.generated}, Requested: rules.Target{Kind: t.generated},
		Namespace: parent.Namespace, Name: strings.ToLower(parent.Object.Name() + "-" + t.generated.Kind),
		Now: parent.Now, Explain: parent.Explain, Facts: parent.Facts,
	}
	draft := jsondoc.NewDraft(root(parent.Object))
	draft.Set(source)
	draft.Member("apiVersion").Set(valueOf(t.generated.GroupVersion().String()))
	draft.Member("kind").Set(valueOf(t.generated.Kind))
	metadata := draft.Member("metadata")
	if metadata.Kind() != jsondoc.Object {
		metadata.Set(valueOf(struct{}{}))
	}
	metadata.Member("name").Set(valueOf(child.Name))
	if child.Namespace != "" {
		metadata.Member("namespace").Set(valueOf(child.Namespace))
	}
	addOwner(metadata.Member("ownerReferences"), parent.Object)
	object, err := (*jsondoc.Document)(parent.Object).With(draft)
	child.Object = (*rules.Object)(object)
	return child, err
}
