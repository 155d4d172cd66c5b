// Package unique is the unique module: no two objects of a kind may have the same value at a path.
package unique

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

const (
	sharedWithinNone      = "None"
	sharedWithinNamespace = "Namespace"
)

// New returns the module.
func New() rules.Module { return module{} }

type module struct{}

type options struct {
	Kind struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	} `json:"kind"`
	Path         string `json:"path"`
	SharedWithin string `json:"sharedWithin"`
}

func (module) Name() string { return "unique" }

func (module) Compile(settings rules.Settings) (*rules.Rule, error) {
	chosen, err := rules.DecodeSettings(settings, options{SharedWithin: sharedWithinNone})
	if err != nil {
		return nil, err
	}
	at := settings.Path()
	errs := choice.Check(at.Child("sharedWithin"), chosen.SharedWithin, sharedWithinNone, sharedWithinNamespace)
	values := valueSet{
		kind:     schema.FromAPIVersionAndKind(chosen.Kind.APIVersion, chosen.Kind.Kind),
		pathText: chosen.Path,
		shared:   chosen.SharedWithin == sharedWithinNamespace,
	}
	switch values.path, err = fieldpath.Parse(chosen.Path); {
	case chosen.Path == "":
		errs = append(errs, field.Required(at.Child("path"), "such as spec.rules[*].host"))
	case err != nil:
		errs = append(errs, field.Invalid(at.Child("path"), chosen.Path, err.Error()))
	case values.kind.GroupKind() == schema.GroupKind{Kind: "Secret"} && reachesSecretData(values.path):
		errs = append(errs, field.Forbidden(at.Child("path"), "a Secret's data would be written into claims and denials"))
	}
	if values.kind.Version == "" || values.kind.Kind == "" {
		errs = append(errs, field.Required(at.Child("kind"), "such as {apiVersion: networking.k8s.io/v1, kind: Ingress}"))
		return nil, errs.ToAggregate()
	}
	match, matchErrs := matchOf(values.kind, settings.Match.ResourceRules)
	if errs = append(errs, matchErrs...); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return &rules.Rule{
		Match:    match,
		Reads:    []rules.Read{{Kind: values.kind, Indexes: []string{chosen.Path}, Fields: []string{chosen.Path}}},
		Validate: values.validate,
		Meter:    values.meter,
		Codes:    []string{codeDuplicate},
	}, nil
}

// reachesSecretData includes the annotation in which kubectl apply keeps a copy of the whole Secret.
func reachesSecretData(path fieldpath.Path) bool {
	reachesCopy := slices.EqualFunc(path, []string{"metadata", "annotations", corev1.LastAppliedConfigAnnotation},
		func(step, key string) bool { return step == key || step == fieldpath.Wildcard })
	return reachesCopy || path[0] != "metadata" && path[0] != "type"
}

// matchOf asks for writes in the version that the path is written for. The resource is the one that
// the Rule names, or else that of a built-in kind.
func matchOf(kind schema.GroupVersionKind, named []registrationv1.NamedRuleWithOperations) (registrationv1.MatchResources, field.ErrorList) {
	builtIn, isBuiltIn := kinds.ByKind(kind)
	var resources []string
	for _, rule := range named {
		if resourcerule.Has(rule.APIGroups, kind.Group) {
			resources = append(resources, rule.Resources...)
		}
	}
	if isBuiltIn {
		if len(named) == 0 {
			resources = []string{builtIn.Name}
		}
		var own []string
		for _, pattern := range resources {
			if name, subresource := resourcerule.Split(pattern); resourcerule.Matches(name, builtIn.Name) {
				own = append(own, resourcerule.Join(builtIn.Name, subresource))
			}
		}
		resources = own
	}
	if len(resources) == 0 {
		return registrationv1.MatchResources{}, field.ErrorList{
			field.Required(field.NewPath("spec", "match", "resourceRules"), "must name the resource of "+kind.GroupKind().String()),
		}
	}
	slices.Sort(resources)
	return rules.Match(rules.Writes(kind.Group, []string{kind.Version}, slices.Compact(resources)...)), nil
}
