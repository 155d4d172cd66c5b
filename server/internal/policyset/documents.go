package policyset

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
)

const (
	testKind  = "Test"
	quotaKind = "ClusterResourceQuota"
)

var ownKinds = []string{policyapi.Rule, policyapi.Exception, policyapi.NamespacedRule, policyapi.NamespacedException}

// document is one object of the policy set.
type document struct {
	*manifest.Document
	object *rules.Object
	// sum goes by what it says, and not by its layout.
	sum string
	// isSynced says that it comes from a cluster, and inShadow that it was synced to enforce nothing.
	isSynced, inShadow bool
	// confinedBy is the language of a synced document that is one namespace's own.
	confinedBy rules.NamespacedLanguage
}

func newDocument(source *manifest.Document) (document, error) {
	object, err := rules.ParseObject(string(source.JSON))
	if err != nil {
		return document{}, err
	}
	return document{Document: source, object: object, sum: sumOf(object)}, nil
}

// documents are the objects of the policy set, sorted by what compiles them.
type documents struct {
	ruleDocuments       []document
	exceptionDocuments  []document
	namespacedDocuments []document
	languages           []*languageDocuments
	// others are params objects and CustomResourceDefinitions.
	others []document
}

func (d document) isDefinition() bool {
	return d.Kind == "CustomResourceDefinition" && d.object.Kind().Group == "apiextensions.k8s.io"
}

func (d document) isOwn() bool { return d.APIVersion == policyapi.APIVersion }

func (d document) isRule() bool {
	return d.isOwn() && (d.Kind == policyapi.Rule || d.Kind == policyapi.NamespacedRule)
}

func (d document) isNamespaced() bool {
	resource, _ := policyapi.ResourceOf(d.APIVersion, d.Kind)
	return resource.Namespaced || d.confinedBy != nil
}

// scope is the namespace that a document is confined to, if any.
func (d document) scope() string {
	if d.isNamespaced() {
		return d.Namespace
	}
	return ""
}

// specBytes counts the metadata of a language's document too, which is kept with it.
func (d document) specBytes() int {
	root := (*jsondoc.Document)(d.object).Root()
	if d.confinedBy != nil {
		return root.Member("spec").Size() + root.Member("metadata").Size()
	}
	return root.Member("spec").Size()
}

func (d document) qualifiedName() string { return policyapi.QualifiedName(d.scope(), d.Name) }

func objectsOf(sources []document) []*rules.Object {
	objects := make([]*rules.Object, len(sources))
	for i, source := range sources {
		objects[i] = source.object
	}
	return objects
}

func (l *loader) read(from Source) {
	for source, err := range from.Documents() {
		if err != nil {
			l.problems = append(l.problems, manifest.ProblemOf(err))
			continue
		}
		// Tests may lie beside the policies that they test.
		if source.APIVersion == policyapi.APIVersion && source.Kind == testKind {
			continue
		}
		for _, duplicate := range source.Duplicates {
			l.problems = append(l.problems, manifest.Problem{
				File: source.File, Line: duplicate.Line, Field: duplicate.Field,
				Message: fmt.Sprintf("%s %q: %s: the key is repeated", source.Kind, source.Name, duplicate.Field),
			})
		}
		parsed, err := newDocument(source)
		if err != nil {
			l.problems = append(l.problems, manifest.Problem{File: source.File, Line: source.Line, Message: err.Error()})
			continue
		}
		l.sort(parsed)
	}
}

// sort refuses near misses: taken for a params object, a mistyped policy would silently enforce nothing.
func (l *loader) sort(source document) {
	apiVersion, kind := field.NewPath("apiVersion"), field.NewPath("kind")
	group := source.object.Kind().Group
	ours := source.APIVersion == policyapi.APIVersion
	isKind := func(name string) bool { return strings.EqualFold(strings.TrimSuffix(source.Kind, "s"), name) }
	looksOurs := strings.Contains(strings.ToLower(source.APIVersion), "gavel") || isKind(policyapi.Rule) && source.object.Text("spec", "module") != ""
	switch {
	case ours && source.Kind == policyapi.Rule:
		l.ruleDocuments = append(l.ruleDocuments, source)
	case ours && source.Kind == policyapi.Exception:
		l.exceptionDocuments = append(l.exceptionDocuments, source)
	case source.isNamespaced():
		l.namespacedDocuments = append(l.namespacedDocuments, source)
	case ours && source.Kind == quotaKind:
		l.refuse(source, strictjson.Mistake(kind, "a quota is a cluster object, not a policy: apply it to the cluster, or give it with --state"))
	case ours:
		l.refuse(source, strictjson.Mistake(kind, fmt.Sprintf("unknown kind %q%s", source.Kind, suggest.Hint(source.Kind, ownKinds))))
	case group == policyapi.Group || looksOurs && slices.ContainsFunc(ownKinds, isKind):
		l.refuse(source, field.NotSupported(apiVersion, source.APIVersion, []string{policyapi.APIVersion}))
	default:
		l.assign(source)
	}
}

// assign gives a document to the language that owns it.
func (l *loader) assign(source document) {
	owners := slices.DeleteFunc(slices.Clone(l.languages), func(language *languageDocuments) bool { return !language.Owns(source.object.Kind()) })
	switch len(owners) {
	case 0:
		l.others = append(l.others, source)
	case 1:
		owners[0].documents = append(owners[0].documents, source)
	default:
		l.refuse(source, strictjson.Mistake(field.NewPath("kind"), fmt.Sprintf("modules %q and %q both own this kind", owners[0].Name(), owners[1].Name())))
	}
}
