package gatekeeper

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/expansion"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/native"
)

type constraintSpec struct {
	enforcement `json:",inline"`

	Match      match.Spec      `json:"match"`
	Parameters json.RawMessage `json:"parameters"`
}

// constraint is a compiled Constraint. It is immutable.
type constraint struct {
	evaluator
	name    string
	program program
	matcher *match.Matcher
	// operations are those of admission that it judges.
	operations []registrationv1.OperationType
	// actions is empty if it does not apply at the point.
	actions    []registrationv1.ValidationAction
	point      point
	exclusions match.Exclusions
	expansions *expansion.Set
}

// loadConstraints makes a policy of each Constraint. A name is unique only within its kind.
func (l *loader) loadConstraints(templates map[string]*template, expansions *expansion.Set) {
	for _, source := range l.byGroup[constraintsGroup] {
		kind := source.Kind().Kind
		// The admission policies that Gatekeeper generates take Constraints as their params.
		if templates[kind] == nil && slices.Contains(l.environment.Objects, source.Object) {
			continue
		}
		policy := rules.Policy{Name: kind + "/" + source.Name(), Documents: []int{source.index}, MatchPath: matchPath}
		if c := l.compileConstraint(source, templates, expansions); c != nil {
			t := templates[kind]
			policy.Bindings, policy.Documents = l.bind(c, t), slices.Concat(policy.Documents, []int{t.index}, l.indexes(configGroup))
			if t.rego != nil && len(t.rego.References()) > 0 {
				policy.Documents = append(policy.Documents, l.indexes(syncSetGroup)...)
			}
			if len(expansions.Parents(c.matcher)) > 0 {
				policy.Documents = slices.Concat(policy.Documents, l.indexes(expansionGroup), l.indexes(mutationsGroup))
			}
			if len(c.actions) > 0 && len(policy.Bindings) == 0 && l.point == admissionPoint {
				l.warn(source, strictjson.Mistake(matchPath, fmt.Sprintf("matches nothing in the operations of its template, %v", c.operations)))
			}
		}
		l.compiled.Policies = append(l.compiled.Policies, policy)
	}
}

// compileConstraint returns nil once the Constraint or its template has been refused.
func (l *loader) compileConstraint(source document, templates map[string]*template, expansions *expansion.Set) *constraint {
	kind := source.Kind().Kind
	t := templates[kind]
	if t == nil {
		hint := suggest.Hint(kind, slices.Collect(maps.Keys(templates)))
		l.refuse(source, strictjson.Mistake(kindPath, fmt.Sprintf("no ConstraintTemplate defines the kind %q%s", kind, hint)))
		return nil
	}
	var spec constraintSpec
	if l.refuse(source, strictjson.Decode(source.root().Member("spec"), &spec, specPath)...) {
		return nil
	}
	l.warn(source, misplacedFields(source)...)
	l.warn(source, l.catalog.Misnamed(spec.Match.Kinds, matchPath.Child("kinds"))...)
	actions, errs, warnings := spec.actionsAt(l.point)
	l.warn(source, warnings...)
	matcher, matchErrs := match.Compile(spec.Match, matchPath)
	errs = slices.Concat(errs, matchErrs, checkConstraintName(source.Name()))
	if len(t.errs) > 0 {
		l.refuse(source, errs...)
		return nil
	}
	defaulted, parameterErrs := t.schema.Apply(source.Object)
	if l.refuse(source, append(errs, parameterErrs...)...) {
		return nil
	}
	c := &constraint{name: source.Name(), program: t.program, matcher: matcher, actions: actions, point: l.point, exclusions: l.exclusions, expansions: expansions}
	parameters := document{Object: defaulted}.root().Get("spec", "parameters")
	c.operations = t.operationsWith(parameters)
	if t.rego != nil {
		c.evaluator = t.rego.Bind(source.Name(), parameters, l.inventoryOf(t))
		return c
	}
	if l.binder == nil {
		environment, _ := l.celEnvironment() // The template has compiled for the same release.
		l.binder = native.NewBinder(environment, l.environment.CEL)
	}
	c.evaluator = l.binder.Bind(t.native, defaulted)
	return c
}

func checkConstraintName(name string) field.ErrorList {
	if len(name) > validation.DNS1123LabelMaxLength {
		return field.ErrorList{field.TooLong(namePath, name, validation.DNS1123LabelMaxLength)}
	}
	if reasons := validation.IsDNS1123Subdomain(name); len(reasons) > 0 {
		return field.ErrorList{field.Invalid(namePath, name, reasons[0])}
	}
	return nil
}

// misplacedFields finds what a cluster would drop, such as parameters that are not indented.
func misplacedFields(source document) (warnings field.ErrorList) {
	for _, member := range source.root().Children() {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, member.Key()) {
			warnings = append(warnings, strictjson.Mistake(field.NewPath(member.Key()), "has no effect: a Constraint's settings go below spec"))
		}
	}
	if source.Namespace() != "" {
		warnings = append(warnings, strictjson.Mistake(field.NewPath("metadata", "namespace"), "has no effect: a Constraint is cluster-scoped; use spec.match.namespaces"))
	}
	return warnings
}

// bind gives one binding for the Constraint's own actions, and one for each that ExpansionTemplates put in their place.
func (l *loader) bind(c *constraint, t *template) (bindings []rules.Binding) {
	if len(c.actions) == 0 {
		return nil
	}
	operations := c.operations
	if l.point == auditPoint {
		operations = []registrationv1.OperationType{registrationv1.Create}
	}
	sent := map[string][]match.Kinds{}
	if c.matcher.HasSource(match.Original) {
		sent[""] = c.matcher.Kinds()
	}
	parents := c.expansions.Parents(c.matcher)
	for _, of := range parents {
		sent[of.Action] = append(sent[of.Action], of.Kinds...)
	}
	reads, prefetch := c.matcher.Reads(), c.matcher.Prefetch()
	if t.ReadsNamespace() {
		reads, prefetch = append(reads, rules.NamespaceRead()), append(prefetch, rules.NamespaceQuery(rules.RequestNamespace))
	}
	if len(parents) > 0 {
		reads, prefetch = append(reads, c.expansions.Reads()...), append(prefetch, c.expansions.Prefetch()...)
	}
	if t.inventory != nil {
		reads = append(reads, t.inventory.Reads()...)
	}
	for _, override := range slices.Sorted(maps.Keys(sent)) {
		resources, isSent := l.catalog.Validating(sent[override], operations...)
		if !isSent && l.point != suitePoint {
			continue
		}
		binding := rules.Binding{Name: override, Label: "[" + c.name + "]", Actions: c.actions, Rule: &rules.Rule{
			Match: resources, Reads: reads, Prefetch: prefetch, ReadsUser: t.ReadsUser(), Codes: []string{codeViolation, codeError},
			Validate: validator{c, override, len(parents) > 0}.validate,
		}}
		if override != "" {
			binding.Actions = []registrationv1.ValidationAction{validationActions[override]}
		}
		if t.native != nil && t.native.IgnoresFailure() {
			binding.FailurePolicy = registrationv1.Ignore
		}
		bindings = append(bindings, binding)
	}
	return bindings
}
