package match

import (
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

// ApplyTo is the spec.applyTo of a mutator or an ExpansionTemplate: decode it, and Check it.
type ApplyTo []ApplyToEntry

// ApplyToEntry names each of its kinds in each of its groups and versions. They have no wildcards.
type ApplyToEntry struct {
	Groups   []string `json:"groups"`
	Versions []string `json:"versions"`
	Kinds    []string `json:"kinds"`
	// Operations is empty for CREATE and UPDATE.
	Operations []registrationv1.OperationType `json:"operations"`
}

// Check finds what Gatekeeper refuses in an applyTo that stands at path, and warns of what it would never apply.
func (a ApplyTo) Check(path *field.Path) (errs, warnings field.ErrorList) {
	if len(a) == 0 {
		return field.ErrorList{field.Required(path, "list the groups, versions and kinds")}, nil
	}
	for i, entry := range a {
		for _, list := range []struct {
			name   string
			values []string
		}{{"groups", entry.Groups}, {"versions", entry.Versions}, {"kinds", entry.Kinds}} {
			at := path.Index(i).Child(list.name)
			if len(list.values) == 0 {
				errs = append(errs, field.Required(at, ""))
			}
			if wildcard := slices.Index(list.values, resourcerule.Wildcard); wildcard >= 0 {
				warnings = append(warnings, strictjson.Mistake(at.Index(wildcard), `"*" matches nothing: applyTo has no wildcards, so list the `+list.name))
			}
		}
		for j, operation := range entry.Operations {
			errs = append(errs, choice.Check(path.Index(i).Child("operations").Index(j), operation,
				registrationv1.Create, registrationv1.Update, registrationv1.Delete, registrationv1.Connect, registrationv1.OperationAll)...)
		}
	}
	return errs, warnings
}

// Has reports whether an entry names the kind in the operation. A Suite's objects have no operation, and any will do.
func (a ApplyTo) Has(kind schema.GroupVersionKind, operation admissionv1.Operation) bool {
	return slices.ContainsFunc(a, func(entry ApplyToEntry) bool {
		return slices.Contains(entry.Kinds, kind.Kind) && slices.Contains(entry.Groups, kind.Group) && slices.Contains(entry.Versions, kind.Version) &&
			(operation == "" || len(entry.Operations) == 0 || resourcerule.Has(entry.Operations, registrationv1.OperationType(operation)))
	})
}

// GroupVersionKinds lists the kinds that the entries name, each once.
func (a ApplyTo) GroupVersionKinds() (named []schema.GroupVersionKind) {
	for _, entry := range a {
		for _, group := range entry.Groups {
			for _, version := range entry.Versions {
				for _, name := range entry.Kinds {
					kind := schema.GroupVersionKind{Group: group, Version: version, Kind: name}
					if !slices.Contains([]string{group, version, name}, resourcerule.Wildcard) && !slices.Contains(named, kind) {
						named = append(named, kind)
					}
				}
			}
		}
	}
	return named
}

// Kinds returns what a Catalog needs of the entries.
func (a ApplyTo) Kinds() (named []Kinds) {
	isWildcard := func(name string) bool { return name == resourcerule.Wildcard }
	for _, entry := range a {
		groups, kinds := slices.DeleteFunc(slices.Clone(entry.Groups), isWildcard), slices.DeleteFunc(slices.Clone(entry.Kinds), isWildcard)
		if len(groups) > 0 && len(kinds) > 0 {
			named = append(named, Kinds{APIGroups: groups, Kinds: kinds})
		}
	}
	return named
}
