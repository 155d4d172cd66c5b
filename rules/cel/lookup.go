package cel

import (
	"errors"
	"fmt"
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/cellint"
)

// lookupSpec declares a read of other objects. Its keys are CEL, and see the lookups before it.
type lookupSpec struct {
	Name string          `json:"name"`
	Kind metav1.TypeMeta `json:"kind"`
	// Namespace is the request's when empty.
	Namespace     string `json:"namespace"`
	AllNamespaces bool   `json:"allNamespaces"`

	ByName   string `json:"byName"`
	OwnerOf  string `json:"ownerOf"`
	ByLabels string `json:"byLabels"`
	ByPath   *struct {
		Path   string `json:"path"`
		Values string `json:"values"`
	} `json:"byPath"`

	Fresh  bool     `json:"fresh"`
	Fields []string `json:"fields"`
}

type lookup struct {
	name          string
	path          *field.Path
	read          rules.Read
	namespace     *celenv.Expression
	allNamespaces bool
	key           *celenv.Expression
	// keyPart is all that find uses of the key's value.
	keyPart []string
	// find turns the key's value into the lookup's.
	find func(l *lookup, e *evaluation, query rules.Query, key ref.Val) (ref.Val, error)
	// projection is nil when the lookup shows whole objects.
	projection factquery.Projection
	// depth counts the lookups that must be answered one after another, this one included.
	depth int
}

// maxDepth is what a caller's four rounds can answer, since the last one must decide.
const maxDepth = 3

func (b *builder) compileLookup(spec lookupSpec, path *field.Path) {
	l := &lookup{name: spec.Name, path: path, allNamespaces: spec.AllNamespaces}
	l.read = rules.Read{Kind: spec.Kind.GroupVersionKind(), Fresh: spec.Fresh, Fields: spec.Fields}
	b.checkLookup(spec, path)
	compile := func(source string, path *field.Path, results ...*celgo.Type) *celenv.Expression {
		return b.Compile(source, path, b.declarations(), results...)
	}
	if spec.Namespace != "" {
		l.namespace = compile(spec.Namespace, path.Child("namespace"), celgo.StringType, celgo.DynType)
		l.read.Namespace = constantText(l.namespace)
	}
	result := celgo.ListType(celgo.DynType)
	switch {
	case spec.ByName != "":
		l.key, l.find, result = compile(spec.ByName, path.Child("byName"), celgo.StringType, celgo.DynType), (*lookup).findByName, celgo.DynType
		l.read.Name = constantText(l.key)
	case spec.OwnerOf != "":
		l.key, l.find, result = compile(spec.OwnerOf, path.Child("ownerOf"), celgo.DynType), (*lookup).findOwner, celgo.DynType
		l.keyPart = []string{"metadata", "ownerReferences"}
	case spec.ByLabels != "":
		l.key, l.find = compile(spec.ByLabels, path.Child("byLabels")), (*lookup).findByLabels
	case spec.ByPath != nil:
		b.checkPathIn(l.read.Kind, spec.ByPath.Path, path.Child("byPath", "path"))
		l.key, l.find = compile(spec.ByPath.Values, path.Child("byPath", "values")), (*lookup).findByPath
		l.read.Indexes = []string{spec.ByPath.Path}
	}
	b.link(l, spec.OwnerOf != "")
	b.declare(lookupPrefix+spec.Name, result, cellint.FieldRef{Kind: l.read.Kind, List: result != celgo.DynType})
	b.lookups = append(b.lookups, l)
}

// link ties a lookup to the earlier ones that its keys use.
func (b *builder) link(l *lookup, readsOwners bool) {
	l.depth = 1
	for _, earlier := range b.lookups {
		if name := lookupPrefix + earlier.name; !l.key.References(name) && !l.namespace.References(name) {
			continue
		}
		l.depth = max(l.depth, earlier.depth+1)
		if readsOwners && len(earlier.read.Fields) > 0 {
			earlier.read.Fields = append(earlier.read.Fields, "metadata.ownerReferences")
		}
	}
	if l.depth == maxDepth+1 {
		b.addErrors(field.Forbidden(l.path, fmt.Sprintf("at most %d lookups can depend on one another in a row", maxDepth)))
	}
}

func (b *builder) checkLookup(spec lookupSpec, path *field.Path) {
	switch name := path.Child("name"); {
	case !celenv.Identifier.MatchString(spec.Name):
		b.addErrors(field.Invalid(name, spec.Name, "must be a CEL identifier"))
	case b.names[lookupPrefix+spec.Name] != nil:
		b.addErrors(field.Duplicate(name, spec.Name))
	}
	if kind := spec.Kind.GroupVersionKind(); kind.Version == "" || kind.Kind == "" {
		b.addErrors(field.Required(path.Child("kind"), "give apiVersion and kind"))
	} else if err := kinds.Misspelt(kind); err != nil {
		// A kind that is not served has no objects, so the rule would pass everything.
		b.addErrors(strictjson.Mistake(path.Child("kind"), err.Error()))
	}
	ways := slices.DeleteFunc([]bool{spec.ByName != "", spec.OwnerOf != "", spec.ByLabels != "", spec.ByPath != nil}, func(set bool) bool { return !set })
	if len(ways) != 1 {
		b.addErrors(field.Required(path, "give exactly one of byName, ownerOf, byLabels and byPath"))
	}
	findsOne := spec.ByName != "" || spec.OwnerOf != ""
	if spec.Fresh && !findsOne {
		b.addErrors(field.Forbidden(path.Child("fresh"), "only with byName or ownerOf"))
	}
	if spec.AllNamespaces && (findsOne || spec.Namespace != "") {
		b.addErrors(field.Forbidden(path.Child("allNamespaces"), "only with byLabels or byPath, and without namespace"))
	}
	for i, text := range spec.Fields {
		b.checkPathIn(spec.Kind.GroupVersionKind(), text, path.Child("fields").Index(i))
	}
}

// constantText returns the value of an expression that is a string literal, which lets a cache watch less.
func constantText(expression *celenv.Expression) string {
	if expression == nil {
		return ""
	}
	text, _ := expression.AST.NativeRep().Expr().AsLiteral().(types.String)
	return string(text)
}

func (l *lookup) run(e *evaluation) (ref.Val, error) {
	query := rules.Query{Kind: l.read.Kind, Fresh: l.read.Fresh}
	switch {
	case l.namespace != nil:
		value, err := e.eval(l.namespace)
		if err != nil {
			return nil, err
		}
		// An empty namespace would widen the lookup to all of them.
		if query.Namespace, _ = value.Value().(string); query.Namespace == "" {
			return nil, errors.New("the namespace must be a string that is not empty")
		}
	case !l.allNamespaces:
		query.Namespace = e.Request.Namespace
	}
	if len(l.read.Indexes) > 0 {
		query.Having.Path = l.read.Indexes[0]
	}
	key, err := e.eval(l.key)
	if err != nil {
		return nil, err
	}
	return l.find(l, e, query, key)
}

func (l *lookup) readsSecrets() bool {
	return l.read.Kind.GroupKind() == schema.GroupKind{Kind: "Secret"}
}
