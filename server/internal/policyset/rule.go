package policyset

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/engine"
	"github.com/gavel-policy/gavel/server/internal/match"
)

var specPath = field.NewPath("spec")

type envelope[Spec any] struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
	// Status is there in the output of kubectl get.
	Status json.RawMessage `json:"status"`
}

type filterSpec struct {
	Match           registrationv1.MatchResources   `json:"match"`
	MatchConditions []registrationv1.MatchCondition `json:"matchConditions"`
}

type ruleSpec struct {
	filterSpec `json:",inline"`

	Module             string                     `json:"module"`
	Settings           map[string]json.RawMessage `json:"settings"`
	Mode               string                     `json:"mode"`
	FailurePolicy      string                     `json:"failurePolicy"`
	ExistingViolations string                     `json:"existingViolations"`
	HelpURL            string                     `json:"helpURL"`
	Order              int32                      `json:"order"`

	AllowNamespacedExceptions bool `json:"allowNamespacedExceptions"`
}

const allowPods = "allowPods"

var (
	modes = map[string]gavelv1.Action{
		"enforce": gavelv1.Action_ACTION_DENY, "warn": gavelv1.Action_ACTION_WARN, "audit": gavelv1.Action_ACTION_AUDIT,
	}
	ignoresFailure = map[string]bool{"Fail": false, "Ignore": true}
	allowsExisting = map[string]bool{"deny": false, "allow": true, allowPods: true}
)

func decodeSpec[Spec any](l *loader, source document) Spec {
	var decoded envelope[Spec]
	l.refuse(source, strictjson.Decode((*jsondoc.Document)(source.object).Root(), &decoded, nil)...)
	if source.Name == "" {
		l.refuse(source, field.Required(namePath, ""))
	} else if reasons := validation.IsDNS1123Subdomain(source.Name); len(reasons) > 0 {
		l.refuse(source, field.Invalid(namePath, source.Name, reasons[0]))
	}
	if decoded.Metadata.Namespace != "" && !source.isNamespaced() {
		l.refuse(source, strictjson.Mistake(namespacePath, "it would apply in every namespace all the same: use spec.match.namespaceSelector, "+
			"with the label kubernetes.io/metadata.name, or the kind Namespaced"+source.Kind))
	}
	return decoded.Spec
}

// choose looks up one of a field's allowed words.
func choose[T any](l *loader, source document, name, word string, meanings map[string]T, fallback T) T {
	meaning, known := meanings[word]
	if !known && word != "" {
		hint := suggest.Hint(word, slices.Collect(maps.Keys(meanings)))
		l.refuse(source, strictjson.Mistake(specPath.Child(name), fmt.Sprintf("unknown %s %q%s", name, word, hint)))
	}
	if !known {
		return fallback
	}
	return meaning
}

func (l *loader) compileRule(source document) {
	l.policies = append(l.policies, policy{name: source.qualifiedName(), documents: []document{source}})
	mistakes := len(l.problems)
	spec := decodeSpec[ruleSpec](l, source)
	actions := []gavelv1.Action{choose(l, source, "mode", spec.Mode, modes, gavelv1.Action_ACTION_DENY)}
	rule := l.compileModule(source, spec)
	entry := &engine.Entry{
		Name:          source.qualifiedName(),
		Namespace:     source.scope(),
		Rule:          rule,
		Order:         spec.Order,
		Filter:        l.compileFilter(source, spec.filterSpec),
		Actions:       actions,
		ErrorActions:  actions,
		IgnoreFailure: choose(l, source, "failurePolicy", spec.FailurePolicy, ignoresFailure, false),
		AllowExisting: choose(l, source, "existingViolations", spec.ExistingViolations, allowsExisting, rule != nil && rule.AllowExisting),
		AllowPods:     spec.ExistingViolations == allowPods,
		NamesDeleted:  true,
		HelpURL:       spec.HelpURL,

		AllowNamespacedExceptions: spec.AllowNamespacedExceptions,
	}
	if link, err := url.Parse(spec.HelpURL); spec.HelpURL != "" && (err != nil || link.Host == "" || link.Scheme != "https" && link.Scheme != "http") {
		l.refuse(source, field.Invalid(specPath.Child("helpURL"), spec.HelpURL, "must be an http or https URL"))
	}
	if rule == nil {
		return
	}
	var errs field.ErrorList
	entry.Scope, errs = match.Compile(rule.Match, l.release, matchPath)
	l.refuse(source, errs...)
	if len(match.Validate(spec.Match, nil)) == 0 && len(match.Intersect(entry.Scope, entry.Filter.Matcher)) == 0 {
		l.refuse(source, strictjson.Mistake(specPath.Child("match", "resourceRules"),
			fmt.Sprintf("matches nothing that module %q judges; match can only narrow a module's scope", spec.Module)))
	} else if source.isNamespaced() {
		l.confineRule(sourcedEntry{entry, source}, spec)
	}
	if len(l.problems) == mistakes {
		l.checkRule(sourcedEntry{entry, source}, spec.Module)
	}
	l.entries = append(l.entries, sourcedEntry{entry, source})
}

// compileModule returns nil once it has reported why.
func (l *loader) compileModule(source document, spec ruleSpec) *rules.Rule {
	if spec.Module == "" {
		l.refuse(source, field.Required(specPath.Child("module"), ""))
	}
	module := choose(l, source, "module", spec.Module, l.modules, nil)
	if module == nil {
		return nil
	}
	settings := rules.Settings{RuleName: source.Name, Namespace: source.scope(), Match: spec.Match, Environment: l.environment}
	rule, err := compileSettings(module, settings, spec.Settings)
	if err != nil {
		l.refuse(source, fieldErrors(err, settings.Path())...)
		return nil
	}
	return rule
}

// compileSettings survives a module's panic, so that a reload cannot take the server down.
func compileSettings(module rules.Module, settings rules.Settings, values map[string]json.RawMessage) (rule *rules.Rule, err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			rule, err = nil, fmt.Errorf("module %q panicked: %v", module.Name(), panicked)
		}
	}()
	if values != nil {
		text, err := json.Marshal(values)
		if err != nil {
			return nil, err
		}
		if settings.Values, err = rules.ParseObject(string(text)); err != nil {
			return nil, err
		}
	}
	rule, err = module.Compile(settings)
	if err == nil && (rule == nil || rule.Mutate == nil && rule.Validate == nil) {
		return nil, fmt.Errorf("with these settings, module %q checks nothing", module.Name())
	}
	return rule, err
}

func (l *loader) compileFilter(source document, spec filterSpec) engine.Filter {
	path := specPath.Child("match")
	matcher, errs := match.Compile(spec.Match, l.release, path)
	invalid := match.Validate(spec.Match, path)
	l.refuse(source, append(errs, invalid...)...)
	if len(invalid) == 0 {
		for _, miss := range l.catalog.Misses(spec.Match, path) {
			if miss.Refused {
				l.refuse(source, miss.Err)
			} else {
				l.warn(source, miss.Err)
			}
		}
	}
	if len(spec.MatchConditions) == 0 {
		return engine.Filter{Matcher: matcher}
	}
	conditions, errs := l.CompileConditions(spec.MatchConditions, specPath.Child("matchConditions"), l.environment)
	l.refuse(source, errs...)
	return engine.Filter{Matcher: matcher, Conditions: conditions}
}
