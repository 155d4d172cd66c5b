// Package policyset turns policy files into an engine and a revision, or into the list of their mistakes.
package policyset

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/engine"
)

// Options say what to load, and with what.
type Options struct {
	Paths   []string
	Modules []rules.Module
	CEL     rules.CELOptions
	// Build goes into the revision, since another build may decide otherwise.
	Build string
}

// Set is a loaded policy set.
type Set struct {
	Engine   *engine.Engine
	Revision string
	// Expiries has the end of each exception that has one, by name.
	Expiries map[string]time.Time
}

// document is one object of the policy files.
type document struct {
	*manifest.Document
	object *rules.Object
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
	environment rules.Environment
	entries     []sourcedEntry
	exceptions  []sourcedException
	problems    []Problem
	// warnings are for Lint.
	warnings []Problem
}

// Load returns the set, or else every mistake that keeps it from loading.
func Load(options Options) (*Set, []Problem) {
	l := compile(options)
	if len(l.problems) > 0 {
		return nil, sortProblems(l.problems)
	}
	revision, digests := l.digests()
	set := &Set{Revision: revision, Expiries: map[string]time.Time{}}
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
		}
	}
	set.Engine = engine.New(entries, exceptions, resources)
	return set, nil
}

func compile(options Options) *loader {
	l := &loader{Options: options}
	l.read()
	l.environment = rules.Environment{Objects: objectsOf(l.others), CEL: options.CEL}
	for _, source := range l.ruleDocuments {
		l.compileRule(source)
	}
	for _, source := range l.exceptionDocuments {
		l.compileException(source)
	}
	l.compilePolicies()
	l.refuseSharedNames()
	l.refuseVersionConflicts()
	if len(l.problems) == 0 && !slices.ContainsFunc(l.entries, func(entry sourcedEntry) bool { return !entry.Guard }) {
		l.problems = append(l.problems, Problem{Message: fmt.Sprintf(
			"no policies in %s: there is no Rule, and no admission policy with a binding", strings.Join(options.Paths, ", "))})
	}
	return l
}

func (l *loader) refuse(source document, errs ...*field.Error) {
	for _, err := range errs {
		l.problems = append(l.problems, problemAt(source.Document, err))
	}
}
