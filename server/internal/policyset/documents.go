package policyset

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
)

const (
	gavelGroup      = "gavel.dev"
	gavelAPIVersion = gavelGroup + "/v1"
	ruleKind        = "Rule"
	exceptionKind   = "Exception"
	testKind        = "Test"
	quotaKind       = "ClusterResourceQuota"
)

// document is one object of the policy set.
type document struct {
	*manifest.Document
	object *rules.Object
}

// documents are the objects of the policy set, sorted by what compiles them.
type documents struct {
	ruleDocuments      []document
	exceptionDocuments []document
	languages          []*languageDocuments
	// others are params objects and CustomResourceDefinitions.
	others []document
}

func (d document) isDefinition() bool {
	return d.Kind == "CustomResourceDefinition" && d.object.Kind().Group == "apiextensions.k8s.io"
}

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
		if source.APIVersion == gavelAPIVersion && source.Kind == testKind {
			continue
		}
		for _, duplicate := range source.Duplicates {
			l.problems = append(l.problems, manifest.Problem{
				File: source.File, Line: duplicate.Line, Field: duplicate.Field,
				Message: fmt.Sprintf("%s %q: %s: the key is repeated", source.Kind, source.Name, duplicate.Field),
			})
		}
		object, err := rules.ParseObject(string(source.JSON))
		if err != nil {
			l.problems = append(l.problems, manifest.Problem{File: source.File, Line: source.Line, Message: err.Error()})
			continue
		}
		l.sort(document{source, object})
	}
}

// sort refuses near misses: taken for a params object, a mistyped policy would silently enforce nothing.
func (l *loader) sort(source document) {
	apiVersion, kind := field.NewPath("apiVersion"), field.NewPath("kind")
	group := source.object.Kind().Group
	ours := source.APIVersion == gavelAPIVersion
	isKind := func(name string) bool { return strings.EqualFold(strings.TrimSuffix(source.Kind, "s"), name) }
	looksOurs := strings.Contains(strings.ToLower(source.APIVersion), "gavel") || isKind(ruleKind) && source.object.Text("spec", "module") != ""
	switch {
	case ours && source.Kind == ruleKind:
		l.ruleDocuments = append(l.ruleDocuments, source)
	case ours && source.Kind == exceptionKind:
		l.exceptionDocuments = append(l.exceptionDocuments, source)
	case ours && source.Kind == quotaKind:
		l.refuse(source, strictjson.Mistake(kind, "a quota is a cluster object, not a policy: apply it to the cluster, or give it with --state"))
	case ours:
		l.refuse(source, strictjson.Mistake(kind, fmt.Sprintf("unknown kind %q%s", source.Kind, suggest.Hint(source.Kind, []string{ruleKind, exceptionKind}))))
	case group == gavelGroup || looksOurs && (isKind(ruleKind) || isKind(exceptionKind)):
		l.refuse(source, field.NotSupported(apiVersion, source.APIVersion, []string{gavelAPIVersion}))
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
