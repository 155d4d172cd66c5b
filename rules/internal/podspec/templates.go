package podspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// Template is an item of the setting podTemplates. It says where a custom kind keeps its pod template.
type Template struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Resource is the plural. A CustomResourceDefinition among the policies can give it instead.
	Resource string `json:"resource"`
	Path     string `json:"path"`
}

const (
	defaultPath = "spec.template"
	// wholeObject is the path for a kind whose own spec is a pod's, as a Knative Revision's is.
	wholeObject = "."
)

// Kinds returns the built-in kinds, and after them those of the templates.
func Kinds(templates []Template, settings rules.Settings) (kinds workload.Kinds, errs field.ErrorList) {
	kinds = slices.Clip(workload.BuiltIn)
	for i, template := range templates {
		path := settings.Path().Child("podTemplates").Index(i)
		kind, mistakes := template.compile(path, settings.Environment.Objects)
		_, sameKind := kinds.ByKind(kind.GroupKind())
		_, sameResource := kinds.ByResource(kind.GroupResource())
		switch {
		case len(mistakes) > 0:
			errs = append(errs, mistakes...)
		case sameKind || sameResource:
			errs = append(errs, field.Invalid(path.Child("kind"), template.Kind, "the rule already knows where this kind keeps its template"))
		default:
			kinds = append(kinds, kind)
		}
	}
	return kinds, errs
}

// AddCustom makes the rule match the custom ones of the kinds, and tells the engine of their templates.
func AddCustom(rule *rules.Rule, kinds workload.Kinds) {
	for _, kind := range kinds {
		if kind.IsCustom() {
			rule.Match.ResourceRules = append(rule.Match.ResourceRules, writesOf(kind))
			rule.Resources = append(rule.Resources, rules.Resource{Kind: kind.GroupKind(), Name: kind.Resource, Namespaced: true})
			rule.Workloads = append(rule.Workloads, rules.Workload{Kind: kind.GroupVersionKind, Resource: kind.Resource, Template: kind.Template})
		}
	}
}

func (t Template) compile(path *field.Path, others []*rules.Object) (kind workload.Kind, errs field.ErrorList) {
	kind.GroupVersionKind = schema.FromAPIVersionAndKind(t.APIVersion, t.Kind)
	if len(validation.IsDNS1123Subdomain(kind.Group))+len(validation.IsDNS1035Label(kind.Version)) > 0 {
		errs = append(errs, field.Invalid(path.Child("apiVersion"), t.APIVersion, "must be a group and a version, such as argoproj.io/v1alpha1"))
	}
	if t.Kind == "" {
		errs = append(errs, field.Required(path.Child("kind"), ""))
	}
	definition := definitionOf(kind.GroupKind(), others)
	plural := definition.Text("spec", "names", "plural")
	switch kind.Resource = cmp.Or(t.Resource, plural); {
	case kind.Resource == "":
		errs = append(errs, field.Required(path.Child("resource"), "give the kind's plural, such as rollouts, or put its CustomResourceDefinition among the policies"))
	case plural != "" && plural != kind.Resource:
		errs = append(errs, field.Invalid(path.Child("resource"), t.Resource, fmt.Sprintf("the kind's CustomResourceDefinition has the plural %q", plural)))
	case len(validation.IsDNS1035Label(kind.Resource)) > 0:
		errs = append(errs, field.Invalid(path.Child("resource"), t.Resource, "must be the kind's plural in lower case, such as rollouts"))
	}
	if t.Path == wholeObject {
		return kind, errs
	}
	text := cmp.Or(t.Path, defaultPath)
	kind.Template = strings.Split(strings.TrimPrefix(text, "."), ".")
	if slices.Contains(kind.Template, "") || strings.ContainsAny(text, "[] "+fieldpath.Wildcard) {
		return kind, append(errs, field.Invalid(path.Child("path"), text, "must be keys with dots between them, such as spec.template"))
	}
	if missing := missingKey(definition, kind); missing != "" {
		errs = append(errs, field.Invalid(path.Child("path"), text, "must lead to a pod's metadata and spec, but the kind's CustomResourceDefinition has no "+missing))
	}
	return kind, errs
}

func definitionOf(kind schema.GroupKind, objects []*rules.Object) *rules.Object {
	for _, object := range objects {
		if object.Kind() == factquery.CRDKind && object.Text("spec", "group") == kind.Group && object.Text("spec", "names", "kind") == kind.Kind {
			return object
		}
	}
	return nil
}

// missingKey returns the path at which the kind's schema shows that there is no pod spec, or "".
func missingKey(definition *rules.Object, kind workload.Kind) string {
	for _, version := range definition.Get("spec", "versions").Items() {
		if version.Get("name").Text() != kind.Version {
			continue
		}
		at, keys := version.Get("schema", "openAPIV3Schema"), append(slices.Clip(kind.Template), "spec")
		for i, key := range keys {
			if open, _ := at.Get("x-kubernetes-preserve-unknown-fields").Bool(); open || !at.Get("properties").IsSet() {
				break
			}
			if at = at.Get("properties", key); !at.IsSet() {
				return strings.Join(keys[:i+1], ".")
			}
		}
	}
	return ""
}
