// Package policyset turns policy documents into an engine and a revision, or into the list of their mistakes.
package policyset

import (
	"fmt"
	"iter"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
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
}

// Set is a loaded policy set.
type Set struct {
	Engine   *engine.Engine
	Revision string
	// Expiries has the end of each exception that has one, by name.
	Expiries map[string]time.Time
	// Warnings are what loaded, but can never work as it is written.
	Warnings []manifest.Problem
	// Definitions are its CustomResourceDefinitions.
	Definitions []*gavelv1.Object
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

type loader struct {
	Options
	documents
	modules     map[string]rules.Module
	environment rules.Environment
	release     kinds.Release
	catalog     *match.Catalog
	sums        documentSums
	digest      string

	policies   []policy
	entries    []sourcedEntry
	exceptions []sourcedException
	paramKinds sets.Set[schema.GroupVersionKind]

	problems []manifest.Problem
	warnings []manifest.Problem
	// linters are the slow checks, which only Lint runs.
	linters []func()
}

// Load returns the set, or else every mistake that keeps it from loading. The digest identifies
// the documents in either case, unless some could not be read.
func Load(source Source, options Options) (_ *Set, digest string, _ []manifest.Problem) {
	l := compile(source, options)
	if len(l.problems) > 0 {
		return nil, l.digest, sortProblems(l.problems)
	}
	revision, digests := l.digests()
	set := &Set{Revision: revision, Expiries: map[string]time.Time{}, Warnings: sortProblems(l.warnings)}
	var entries []*engine.Entry
	for _, entry := range l.entries {
		entry.Digest = digests[entry.Name]
		entries = append(entries, entry.Entry)
	}
	var exceptions []*engine.Exception
	for _, exception := range l.exceptions {
		exceptions = append(exceptions, exception.Exception)
		if !exception.Expires.IsZero() {
			set.Expiries[exception.Name] = exception.Expires
		}
	}
	var resources []rules.Resource
	for _, other := range l.others {
		if other.isDefinition() {
			resources = append(resources, engine.ResourceOf(other.object))
			set.Definitions = append(set.Definitions, gavelv1.JSONObject(string(other.JSON)))
		}
	}
	set.Engine = engine.New(entries, exceptions, resources, options.Controllers)
	return set, l.digest, nil
}

func compile(source Source, options Options) *loader {
	l := &loader{Options: options, sums: documentSums{}, modules: map[string]rules.Module{}, paramKinds: sets.New[schema.GroupVersionKind]()}
	for _, module := range options.Modules {
		if l.modules[module.Name()] != nil {
			l.problems = append(l.problems, manifest.Problem{Message: fmt.Sprintf("this build has two modules named %q", module.Name())})
			return l
		}
		l.modules[module.Name()] = module
		if language, is := module.(rules.Language); is {
			l.languages = append(l.languages, &languageDocuments{Language: language})
		}
	}
	if l.read(source); len(l.problems) == 0 {
		l.digest = l.contentDigest()
	}
	l.shareParams()
	l.environment = rules.Environment{Objects: objectsOf(l.others), CEL: options.CEL, Audit: options.Audit}
	l.release = kinds.ParseRelease(options.CEL.KubernetesVersion)
	l.catalog = l.newCatalog()
	for _, document := range l.ruleDocuments {
		l.compileRule(document)
	}
	for _, document := range l.exceptionDocuments {
		l.compileException(document)
	}
	for _, language := range l.languages {
		l.compileLanguage(language)
	}
	l.passOverTestData()
	l.refuseSharedNames()
	l.checkVersionConflicts()
	l.checkExceptions()
	l.checkUnusedObjects()
	if len(l.problems) == 0 && !slices.ContainsFunc(l.entries, func(entry sourcedEntry) bool { return !entry.Passive }) {
		l.problems = append(l.problems, manifest.Problem{Message: fmt.Sprintf("no policies in %s: there is no Rule, and no admission policy with a binding", source)})
	}
	return l
}
