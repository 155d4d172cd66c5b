package policyset

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/engine"
	"github.com/gavel-policy/gavel/server/internal/match"
)

// languageDocuments is a language, and the documents that it owns.
type languageDocuments struct {
	rules.Language
	documents []document
}

var validationActions = map[registrationv1.ValidationAction]gavelv1.Action{
	registrationv1.Deny:  gavelv1.Action_ACTION_DENY,
	registrationv1.Warn:  gavelv1.Action_ACTION_WARN,
	registrationv1.Audit: gavelv1.Action_ACTION_AUDIT,
}

func (l *loader) compileLanguage(language *languageDocuments) *compiled {
	if len(language.documents) > 0 {
		l.compileDocuments(language)
	}
	return l.compiled
}

func (l *loader) compileDocuments(language *languageDocuments) {
	// A reload must not take the server down, even if the module names a document that it was not given.
	defer func() {
		if panicked := recover(); panicked != nil {
			l.refuse(language.documents[0], strictjson.Mistake(nil, fmt.Sprintf("module %q panicked: %v", language.Name(), panicked)))
		}
	}()
	compiled := language.CompileDocuments(objectsOf(language.documents), l.environment)
	for _, problem := range compiled.Problems {
		l.refuse(language.documents[problem.Document], problem.Err)
	}
	for _, problem := range compiled.Warnings {
		l.warn(language.documents[problem.Document], problem.Err)
	}
	for _, source := range compiled.Policies {
		added := policy{name: source.Name, language: language.Name()}
		for _, i := range source.Documents {
			added.documents = append(added.documents, language.documents[i])
		}
		if len(added.documents) == 0 {
			panic(fmt.Sprintf("its policy %q names no document", source.Name))
		}
		for _, binding := range source.Bindings {
			written := writtenMatch{source: added.documents[0], path: source.MatchPath}
			if binding.MatchPath != nil {
				written = writtenMatch{source: language.documents[binding.Document], path: binding.MatchPath}
			}
			l.addBinding(added, binding, source.MatchPath, written)
		}
		l.policies = append(l.policies, added)
	}
	for _, exception := range compiled.Exceptions {
		source := language.documents[exception.Document]
		matcher, errs := match.Compile(exception.Match, l.release, specPath)
		l.refuse(source, errs...)
		l.exceptions = append(l.exceptions, sourcedException{&engine.Exception{
			Name: exception.Name, Rules: exception.Rules, Codes: exception.Codes, Expires: exception.Expires, Owner: exception.Owner,
			Filter: engine.Filter{Matcher: matcher, Conditions: exception.Conditions},
		}, source})
	}
	l.paramKinds = compiled.ParamKinds
	if compiled.Lint != nil {
		l.linters = append(l.linters, func() (warnings []manifest.Problem) {
			for _, problem := range compiled.Lint() {
				warnings = append(warnings, warningsOf(language.documents[problem.Document], problem.Err)...)
			}
			return warnings
		})
	}
}

// isInShadow reports whether any binding of the policy may be.
func (l *loader) isInShadow(p policy) bool {
	return slices.Contains(l.Shadow, p.language) || slices.ContainsFunc(p.documents, func(source document) bool { return source.inShadow })
}

func (l *loader) addBinding(of policy, binding rules.Binding, scopePath *field.Path, written writtenMatch) {
	source := of.documents[0]
	if binding.Rule.Mutate == nil && binding.Rule.Validate == nil {
		l.refuse(source, strictjson.Mistake(specPath, fmt.Sprintf("module %q made a rule of it that checks nothing", of.language)))
	}
	scope, errs := match.Compile(binding.Rule.Match, l.release, scopePath)
	narrowing, narrowingErrs := match.Compile(binding.Match, l.release, written.path)
	l.refuse(source, errs...)
	l.refuse(written.source, narrowingErrs...)
	written.Matcher = narrowing
	actions := l.actions(source, binding.Actions, []gavelv1.Action{gavelv1.Action_ACTION_DENY})
	entry := sourcedEntry{&engine.Entry{
		Name: of.name, Binding: binding.Name, Rule: binding.Rule, Scope: scope, Filter: engine.Filter{Matcher: narrowing},
		Actions: actions, ErrorActions: l.actions(source, binding.ErrorActions, actions), ErrorReason: binding.ErrorReason,
		IgnoreFailure: binding.FailurePolicy == registrationv1.Ignore, AllowExisting: binding.Rule.AllowExisting,
		Label: binding.Label, MatchGroup: binding.MatchGroup, RepeatGroup: binding.RepeatGroup, Passive: binding.Passive,
	}, source}
	if slices.Contains(l.Shadow, of.language) || source.inShadow || written.source.inShadow {
		audit := []gavelv1.Action{gavelv1.Action_ACTION_AUDIT}
		entry.Actions, entry.ErrorActions = audit, audit
	}
	l.entries = append(l.entries, entry)
	l.checkBinding(entry, writtenMatch{scope, source, scopePath}, written)
}

// actions refuses an unknown one, which would otherwise let a finding through.
func (l *loader) actions(source document, named []registrationv1.ValidationAction, fallback []gavelv1.Action) (actions []gavelv1.Action) {
	if len(named) == 0 {
		return fallback
	}
	for _, name := range named {
		actions = append(actions, validationActions[name])
	}
	if slices.Contains(actions, gavelv1.Action_ACTION_UNSPECIFIED) {
		l.refuse(source, strictjson.Mistake(specPath, fmt.Sprintf("the actions %q are not all Deny, Warn or Audit", named)))
	}
	return actions
}
