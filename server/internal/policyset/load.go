// Package policyset turns policy documents into an engine and a revision, or into the list of their mistakes.
package policyset

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/lru"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/engine"
	"github.com/gavel-policy/gavel/server/internal/match"
)

// Source is where policy documents come from. Its String names it in messages.
type Source interface {
	fmt.Stringer
	// Documents yields an error for each part that cannot be read, and goes on.
	Documents() iter.Seq2[*manifest.Document, error]
}

// Options say what to compile the documents with.
type Options struct {
	Modules []rules.Module
	// CompileConditions compiles the matchConditions of Rules and Exceptions.
	CompileConditions func([]registrationv1.MatchCondition, *field.Path, rules.Environment) (rules.Conditions, field.ErrorList)
	CEL               rules.CELOptions
	// Audit is as in rules.Environment.
	Audit bool
	// Controllers are the users whose writes may be excused through their owners.
	Controllers []string
	// Build goes into the revision, since another build may decide otherwise.
	Build string
	// Strict refuses the mistakes that otherwise load, with a warning, because an earlier release served them.
	Strict bool
	// Limits bound a namespace's own policies.
	Limits policyapi.Limits
	// Shadow names the languages whose policies enforce nothing.
	Shadow []string
	// Synced says that a cluster's objects will be added, so the files need have no policy.
	Synced bool
	// Now is the time from which a NamespacedException's lifetime counts. Zero: the present.
	Now time.Time
}

// policy is a Rule, or a language's policy: what findings and exceptions know by one name.
type policy struct {
	name string
	// language is empty for a Rule.
	language string
	// documents are all that it is made from. The first defines it.
	documents []document
}

type sourcedEntry struct {
	*engine.Entry
	source document
}

type sourcedException struct {
	*engine.Exception
	source document
}

// compiled is what came of some documents. Once they are compiled it does not change, so policy sets share it.
type compiled struct {
	policies   []policy
	entries    []sourcedEntry
	exceptions []sourcedException
	paramKinds []schema.GroupVersionKind

	problems []manifest.Problem
	warnings []manifest.Problem
	// linters are the slow checks. Each gives warnings.
	linters []func() []manifest.Problem
}

func (c *compiled) add(other *compiled) {
	c.policies, c.entries = append(c.policies, other.policies...), append(c.entries, other.entries...)
	c.exceptions, c.paramKinds = append(c.exceptions, other.exceptions...), append(c.paramKinds, other.paramKinds...)
	c.problems, c.warnings = append(c.problems, other.problems...), append(c.warnings, other.warnings...)
	c.linters = append(c.linters, other.linters...)
}

// loader compiles documents, or checks what has been compiled against each other.
type loader struct {
	Options
	*documents
	*compiled
	modules     map[string]rules.Module
	environment rules.Environment
	release     kinds.Release
	catalog     *match.Catalog
	// scopes remembers what narrowed has returned.
	scopes *lru.Cache
}

// fork returns a loader for more documents, which has nothing compiled.
func (l *loader) fork() *loader {
	other := *l
	other.compiled = &compiled{}
	return &other
}

// files are a source's documents, each compiled by itself.
type files struct {
	// The loader has the Rules and Exceptions.
	*loader
	byLanguage  map[string]*compiled
	byNamespace map[string][]*version
	// digest is empty if some could not be read.
	digest string
	// environmentDigest changes with anything that a module may read.
	environmentDigest string
	// alone is what link makes of them without any synced object.
	alone *loader
}

// Load returns the set, or else every mistake that keeps it from loading. The digest identifies
// the documents in either case, unless some could not be read.
func Load(source Source, options Options) (_ *Set, digest string, _ []manifest.Problem) {
	f := compileFiles(source, options)
	whole := f.check(source)
	if len(whole.problems) > 0 {
		return nil, f.digest, sortProblems(whole.problems)
	}
	return (&Set{files: f}).With(&policyapi.Snapshot{}, nil), f.digest, nil
}

func compileFiles(source Source, options Options) *files {
	options.Limits = options.Limits.WithDefaults()
	l := &loader{Options: options, documents: &documents{}, compiled: &compiled{}, modules: map[string]rules.Module{}, scopes: lru.New(256)}
	f := &files{loader: l, byLanguage: map[string]*compiled{}, byNamespace: map[string][]*version{}}
	l.release = kinds.ParseRelease(options.CEL.KubernetesVersion)
	if err := l.addModules(); err != nil {
		l.problems = append(l.problems, manifest.Problem{Message: err.Error()})
		return f
	}
	if l.read(source); len(l.problems) == 0 {
		f.digest = l.contentDigest()
	}
	l.shareParams()
	f.environmentDigest = l.sum(sumsOf(l.others...), sha256.Size)
	l.environment = rules.Environment{Objects: objectsOf(l.others), CEL: options.CEL, Audit: options.Audit}
	l.catalog = l.newCatalog()
	for _, document := range l.ruleDocuments {
		l.compileRule(document)
	}
	for _, document := range l.exceptionDocuments {
		l.compileException(document)
	}
	for _, language := range l.languages {
		f.byLanguage[language.Name()] = l.fork().compileLanguage(language)
	}
	f.passOverTestData()
	for _, document := range l.namespacedDocuments {
		f.byNamespace[document.Namespace] = append(f.byNamespace[document.Namespace], &version{document: document, compiled: l.compileAlone(document), bytes: document.specBytes()})
	}
	return f
}

func (l *loader) addModules() error {
	for _, module := range l.Modules {
		if l.modules[module.Name()] != nil {
			return fmt.Errorf("this build has two modules named %q", module.Name())
		}
		l.modules[module.Name()] = module
		if language, is := module.(rules.Language); is {
			l.languages = append(l.languages, &languageDocuments{Language: language})
		}
	}
	for _, name := range l.Shadow {
		if _, is := l.modules[name].(rules.Language); !is {
			var names []string
			for _, language := range l.languages {
				names = append(names, language.Name())
			}
			return fmt.Errorf("%q cannot be in shadow, since it is no policy language: those are %s", name, strings.Join(names, ", "))
		}
	}
	return l.Limits.Validate()
}

// compileAlone is for a document of one of Gavel's own kinds.
func (l *loader) compileAlone(source document) *compiled {
	own := l.fork()
	if source.isNamespaced() && !own.confine(source) {
		return own.compiled
	}
	if source.isRule() {
		own.compileRule(source)
	} else {
		own.compileException(source)
	}
	return own.compiled
}

// check returns all that the files come to without a cluster's objects.
func (f *files) check(source Source) *compiled {
	if f.catalog == nil {
		return f.compiled
	}
	f.alone = f.link(f.byLanguage, nil)
	cluster := f.alone
	whole := &compiled{}
	whole.add(cluster.compiled)
	for _, namespace := range slices.Sorted(maps.Keys(f.byNamespace)) {
		whole.add(f.checkNamespace(f.byNamespace[namespace], cluster.entries))
	}
	if len(whole.problems) == 0 && !f.Synced && !slices.ContainsFunc(whole.entries, func(entry sourcedEntry) bool { return !entry.Passive }) {
		whole.problems = append(whole.problems, manifest.Problem{Message: fmt.Sprintf("no policies in %s: there is no Rule, and no admission policy with a binding", source)})
	}
	return whole
}

// link checks the cluster's policies against each other. Of two that conflict it blames the later, and files come first.
func (f *files) link(byLanguage map[string]*compiled, synced []*version) *loader {
	if len(synced) == 0 && f.alone != nil {
		return f.alone
	}
	l := f.fork()
	l.add(f.compiled)
	for _, language := range f.languages {
		l.add(byLanguage[language.Name()])
	}
	for _, object := range synced {
		if object.compiled != nil {
			l.add(object.compiled)
		}
	}
	if len(synced) > 0 {
		l.Strict = true
		ranks := map[*manifest.Document]int{}
		for i, object := range synced {
			ranks[object.Document] = i + 1
		}
		slices.SortStableFunc(l.entries, func(a, b sourcedEntry) int { return ranks[a.source.Document] - ranks[b.source.Document] })
	}
	l.refuseSharedNames()
	l.checkVersionConflicts()
	l.checkExceptions(l.entriesByName(), func(hint string) string { return cmp.Or(hint, "; name a Rule or an admission policy of this set") })
	l.checkUnusedObjects()
	return l
}
