package mutation

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
)

// writes are the operations that have an object to change.
var writes = []admissionv1.Operation{admissionv1.Create, admissionv1.Update}

// Resources returns the requests whose own object the mutator may change, or false if there are none.
func (m *Mutator) Resources(catalog *match.Catalog) (registrationv1.MatchResources, bool) {
	if !m.Matcher.HasSource(match.Original) {
		return registrationv1.MatchResources{}, false
	}
	if m.applyTo == nil {
		return catalog.Mutating(m.Matcher.Kinds(), registrationv1.Create, registrationv1.Update)
	}
	var operations []registrationv1.OperationType
	for _, operation := range writes {
		if len(m.kindsIn(operation)) > 0 {
			operations = append(operations, registrationv1.OperationType(operation))
		}
	}
	return catalog.Mutating(m.applyTo.Kinds(), operations...)
}

// kindsIn lists the kinds that applyTo names in an operation.
func (m *Mutator) kindsIn(operation admissionv1.Operation) []schema.GroupVersionKind {
	return slices.DeleteFunc(m.applyTo.GroupVersionKinds(), func(kind schema.GroupVersionKind) bool { return !m.applyTo.Has(kind, operation) })
}

// whyIdle finds an applyTo that no request can satisfy, or a location that none of its kinds has.
func (m *Mutator) whyIdle() field.ErrorList {
	named := m.applyTo.GroupVersionKinds()
	var why string
	switch {
	case len(named) == 0:
		return nil
	case len(m.kindsIn(admissionv1.Create))+len(m.kindsIn(admissionv1.Update)) == 0:
		why = "only CREATE and UPDATE have an object to change"
	case !slices.ContainsFunc(named, func(kind schema.GroupVersionKind) bool { return m.Matcher.HasKind(kind.GroupKind()) }):
		why = "match.kinds names none of its kinds, and both must"
	case !slices.ContainsFunc(named, func(kind schema.GroupVersionKind) bool { return kinds.Misspelt(kind) == nil }):
		why = kinds.Misspelt(named[0]).Error()
	case !slices.ContainsFunc(named, func(kind schema.GroupVersionKind) bool { return m.unknownField(kind) == nil }):
		return field.ErrorList{strictjson.Mistake(locationPath, fmt.Sprintf("has no effect on a %s: %v", named[0].Kind, m.unknownField(named[0])))}
	default:
		return nil
	}
	return field.ErrorList{strictjson.Mistake(applyToPath, "matches nothing: "+why)}
}

// unknownField finds a field of the location that a built-in kind lacks, and that an API server would drop.
func (m *Mutator) unknownField(kind schema.GroupVersionKind) *defaults.Error {
	var value any
	for _, s := range slices.Backward(m.location[1:]) {
		if s.isItem {
			value = []any{value}
		} else {
			value = map[string]any{s.name: value}
		}
	}
	object := map[string]any{m.location[0].name: value}
	object["apiVersion"], object["kind"] = kind.ToAPIVersionAndKind()
	if unknown := defaults.UnknownFields(object); len(unknown) > 0 {
		return unknown[0]
	}
	return nil
}
