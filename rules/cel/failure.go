package cel

import (
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// readsSecret is about lookups. The scope knows of the request's own objects.
func (e *evaluation) readsSecret() bool {
	return slices.ContainsFunc(e.lookups, (*lookup).readsSecrets)
}

// explainFailure words an expression's error for whoever made the request.
func (e *evaluation) explainFailure(expression *celenv.Expression, err error) string {
	if e.readsSecret() {
		err = e.input.Withhold(expression, err)
	}
	text := err.Error()
	if e.Request.Operation == admissionv1.Delete && expression.References(plugincel.ObjectVarName) {
		text += "; object is null in a DELETE, so the rule should read oldObject, or not match DELETE"
	}
	return text
}
