// Package match gives Gatekeeper's spec.match, applyTo and namespace exclusions their meaning, and says which
// resources the API server must send for them.
//
// Decode a document's spec.match into a Spec and Compile it. Give the rule the Matcher's Reads and Prefetch, and as
// its Match what a Catalog makes of the Matcher's Kinds. That is wider than the spec, so the rule starts with Mismatch.
package match

import (
	"cmp"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/selectors"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

// Spec is the spec.match of a Constraint or a mutator. The zero Spec matches everything.
type Spec struct {
	Kinds              []Kinds                       `json:"kinds"`
	Scope              apiextensionsv1.ResourceScope `json:"scope"`
	Namespaces         []Glob                        `json:"namespaces"`
	ExcludedNamespaces []Glob                        `json:"excludedNamespaces"`
	NamespaceSelector  *metav1.LabelSelector         `json:"namespaceSelector"`
	LabelSelector      *metav1.LabelSelector         `json:"labelSelector"`
	Name               Glob                          `json:"name"`
	Source             Source                        `json:"source"`
}

// Kinds names each of its kinds in each of its groups. An empty list, like "*", names all.
type Kinds struct {
	APIGroups []string `json:"apiGroups"`
	Kinds     []string `json:"kinds"`
}

func (k Kinds) has(kind schema.GroupKind) bool {
	return (len(k.Kinds) == 0 || resourcerule.Has(k.Kinds, kind.Kind)) && (len(k.APIGroups) == 0 || resourcerule.Has(k.APIGroups, kind.Group))
}

// Source is where an object comes from.
type Source string

// The sources. An object is Original or Generated, and a Spec may also say All.
const (
	All       Source = "All"
	Original  Source = "Original"
	Generated Source = "Generated"
)

// Matcher is a compiled Spec.
type Matcher struct {
	spec Spec
	// The selectors are nil when they select everything.
	namespaceSelector, labelSelector labels.Selector
}

// Compile checks a Spec that stands at path.
func Compile(spec Spec, path *field.Path) (*Matcher, field.ErrorList) {
	spec.Source = cmp.Or(spec.Source, All)
	if len(spec.Kinds) == 0 {
		spec.Kinds = []Kinds{{}}
	}
	namespaceSelector, namespaceErrs := selectors.Compile(spec.NamespaceSelector, path.Child("namespaceSelector"))
	labelSelector, labelErrs := selectors.Compile(spec.LabelSelector, path.Child("labelSelector"))
	return &Matcher{spec, namespaceSelector, labelSelector}, slices.Concat(
		checkGlobs(spec.Namespaces, path.Child("namespaces")),
		checkGlobs(spec.ExcludedNamespaces, path.Child("excludedNamespaces")),
		namespaceErrs, labelErrs,
		spec.Name.check(path.Child("name")),
		choice.Check(path.Child("source"), spec.Source, All, Original, Generated),
	)
}

// Kinds returns spec.kinds, which is never empty. Callers must not change it.
func (m *Matcher) Kinds() []Kinds { return slices.Clip(m.spec.Kinds) }

// HasKind reports whether spec.kinds names the kind.
func (m *Matcher) HasKind(kind schema.GroupKind) bool {
	return slices.ContainsFunc(m.spec.Kinds, func(entry Kinds) bool { return entry.has(kind) })
}

// HasSource reports whether spec.source takes in objects from there.
func (m *Matcher) HasSource(source Source) bool {
	return m.spec.Source == All || m.spec.Source == source
}

// Reads declares what matching may ask for.
func (m *Matcher) Reads() []rules.Read {
	if m.namespaceSelector == nil {
		return nil
	}
	return []rules.Read{rules.NamespaceRead()}
}

// Prefetch lists what matching usually asks for.
func (m *Matcher) Prefetch() []rules.Query {
	if m.namespaceSelector == nil {
		return nil
	}
	return []rules.Query{rules.NamespaceQuery(rules.RequestNamespace)}
}

// Mismatch says why neither the object nor the old object matches, as Result.Skipped would, or gives "" if one does.
// An error means that the Namespace could not be read.
func (m *Matcher) Mismatch(request *rules.Request, source Source) (why string, err error) {
	why = "the request has no object"
	for _, object := range [...]*rules.Object{request.OldObject, request.Object} {
		if object == nil {
			continue
		}
		if why, err = m.MismatchOf(object, request, source); why == "" {
			break
		}
	}
	return why, err
}

// MismatchOf is Mismatch for one object, which is written by the request.
func (m *Matcher) MismatchOf(object *rules.Object, request *rules.Request, source Source) (why string, err error) {
	kind := object.Kind().GroupKind()
	if !m.HasKind(kind) {
		return "match.kinds does not name the kind", nil
	}
	spec, isNamespace := &m.spec, kind == namespaceKind
	namespace := namespaceOf(object, request)
	clusterScoped, outsideNamespaces := isNamespace || namespace == "", !isNamespace && namespace == ""
	switch {
	case !m.HasSource(source):
		return "match.source does not name the object's source", nil
	case spec.Scope == apiextensionsv1.ClusterScoped && !clusterScoped, spec.Scope == apiextensionsv1.NamespaceScoped && clusterScoped:
		return "match.scope is not the object's", nil
	case !outsideNamespaces && len(spec.Namespaces) > 0 && !anyMatches(spec.Namespaces, namespace):
		return "match.namespaces does not name the namespace", nil
	case !outsideNamespaces && anyMatches(spec.ExcludedNamespaces, namespace):
		return "match.excludedNamespaces names the namespace", nil
	case m.labelSelector != nil && !m.labelSelector.Matches(labelsOf(object)):
		return "match.labelSelector does not select the object", nil
	case spec.Name != "" && !spec.Name.matchesObject(object):
		return "match.name does not name the object", nil
	case m.namespaceSelector == nil || outsideNamespaces:
		return "", nil
	}
	if !isNamespace {
		if object, err = lookUpNamespace(request, namespace); err != nil {
			return "", err
		}
	}
	if !m.namespaceSelector.Matches(labelsOf(object)) {
		return "match.namespaceSelector does not select the namespace", nil
	}
	return "", nil
}

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

// namespaceOf gives a Namespace's own name, and "" for any other cluster-scoped object.
func namespaceOf(object *rules.Object, request *rules.Request) string {
	if object.Kind().GroupKind() == namespaceKind {
		return object.Name()
	}
	// The reviews of a Suite may name the namespace in the object alone.
	return cmp.Or(request.Namespace, object.Namespace())
}

func lookUpNamespace(request *rules.Request, name string) (*rules.Object, error) {
	found, err := request.Find(rules.NamespaceQuery(name))
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("namespaceSelector needs the namespace %q, which was not found", name)
	default:
		return found[0], nil
	}
}

func labelsOf(object *rules.Object) jsondoc.Labels {
	return jsondoc.Labels((*jsondoc.Document)(object).Root().Get("metadata", "labels"))
}
