package gatekeeper

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/native"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

const (
	templatesGroup   = "templates." + domain
	constraintsGroup = "constraints." + domain
	configGroup      = "config." + domain
	syncSetGroup     = "syncset." + domain
	mutationsGroup   = "mutations." + domain
	expansionGroup   = "expansion." + domain
	testGroup        = "test." + domain

	templateKind = "ConstraintTemplate"
)

// served has the versions of each group, and its kinds unless other documents define or check them.
var served = map[string]struct{ versions, kinds []string }{
	templatesGroup:   {[]string{"v1", "v1beta1", "v1alpha1"}, []string{templateKind}},
	constraintsGroup: {[]string{"v1beta1", "v1alpha1"}, nil},
	configGroup:      {[]string{"v1alpha1"}, []string{"Config"}},
	syncSetGroup:     {[]string{"v1alpha1"}, []string{"SyncSet"}},
	mutationsGroup:   {[]string{"v1", "v1beta1", "v1alpha1"}, []string{"Assign", "AssignMetadata", "ModifySet", "AssignImage"}},
	expansionGroup:   {[]string{"v1beta1", "v1alpha1"}, []string{"ExpansionTemplate"}},
}

var (
	apiVersionPath = field.NewPath("apiVersion")
	kindPath       = field.NewPath("kind")
	namePath       = field.NewPath("metadata", "name")
	specPath       = field.NewPath("spec")
	matchPath      = specPath.Child("match")
)

// document is an object, and its index among the language's documents.
type document struct {
	index int
	*rules.Object
}

func (d document) root() jsondoc.Value { return (*jsondoc.Document)(d.Object).Root() }

// loader is the work of one call of CompileDocuments.
type loader struct {
	environment    rules.Environment
	point          point
	catalog        *match.Catalog
	celEnvironment func() (*celenv.Environment, error)
	// binder is nil until a Constraint in CEL needs it.
	binder *native.Binder
	// byGroup has the documents whose version and kind exist, and whose names are set and differ within a kind.
	byGroup map[string][]document
	// exclusions are the Config's.
	exclusions match.Exclusions
	// synced are the kinds that the Config and the SyncSets list.
	synced   []schema.GroupVersionKind
	compiled rules.Compiled
}

func newLoader(environment rules.Environment, at point) *loader {
	return &loader{
		environment: environment, point: at, catalog: match.NewCatalog(environment), byGroup: map[string][]document{},
		celEnvironment: sync.OnceValues(func() (*celenv.Environment, error) { return celenv.New(environment.CEL.KubernetesVersion) }),
	}
}

func (l *loader) load(objects []*rules.Object, cache *templateCache) rules.Compiled {
	l.sort(objects)
	l.loadConfig()
	templates := l.loadTemplates(cache)
	l.loadConstraints(templates, l.loadExpansions(l.loadMutators()))
	l.compiled.Lint = func() []rules.Problem { return lintScans(templates) }
	return l.compiled
}

func (l *loader) indexes(group string) (indexes []int) {
	for _, source := range l.byGroup[group] {
		indexes = append(indexes, source.index)
	}
	return indexes
}

// refuse reports whether there are any mistakes.
func (l *loader) refuse(source document, errs ...*field.Error) bool {
	l.compiled.Problems = append(l.compiled.Problems, source.problems(errs)...)
	return len(errs) > 0
}

func (l *loader) warn(source document, errs ...*field.Error) {
	l.compiled.Warnings = append(l.compiled.Warnings, source.problems(errs)...)
}

func (d document) problems(errs field.ErrorList) (problems []rules.Problem) {
	for _, err := range errs {
		problems = append(problems, rules.Problem{Document: d.index, Err: err})
	}
	return problems
}

func (l *loader) sort(objects []*rules.Object) {
	named := map[[3]string]*rules.Object{}
	for i, object := range objects {
		source, kind := document{i, object}, object.Kind()
		name := [3]string{kind.Group, kind.Kind, object.Name()}
		switch {
		case l.passOver(source), l.refuse(source, checkType(source)...):
		case object.Name() == "":
			l.refuse(source, field.Required(namePath, ""))
		case named[name] != nil:
			// Folders that are loaded together may each bring the same template.
			if !named[name].SameAt(object) {
				l.refuse(source, strictjson.Mistake(namePath, "the name is taken by another "+kind.Kind+": rename one, or take it out of the policy set"))
			}
		default:
			named[name] = object
			l.byGroup[kind.Group] = append(l.byGroup[kind.Group], source)
		}
	}
}

// passOver deals with the groups that hold no policies.
func (l *loader) passOver(source document) bool {
	switch source.Kind().Group {
	case "status." + domain, testGroup:
		// The first comes with an export of a cluster's objects, and the second lies beside what it tests.
	case "connection." + domain:
		l.warn(source, strictjson.Mistake(kindPath, "has no effect: gavel audit writes a report, and exports to no Connection"))
	case "externaldata." + domain:
		l.refuse(source, strictjson.Mistake(kindPath, "external data is not supported: a decision that calls a Provider could not be replayed"))
	default:
		return false
	}
	return true
}

func checkType(source document) field.ErrorList {
	kind := source.Kind()
	group, known := served[kind.Group]
	switch {
	case !known:
		hint := suggest.Hint(kind.Group, slices.Collect(maps.Keys(served)))
		return field.ErrorList{strictjson.Mistake(apiVersionPath, fmt.Sprintf("Gatekeeper has no API group %q%s", kind.Group, hint))}
	case !slices.Contains(group.versions, kind.Version):
		return field.ErrorList{strictjson.Mistake(apiVersionPath, fmt.Sprintf("%s has no version %q, only %s", kind.Group, kind.Version, strings.Join(group.versions, ", ")))}
	case group.kinds == nil:
		return nil
	default:
		return choice.Check(kindPath, kind.Kind, group.kinds...)
	}
}
