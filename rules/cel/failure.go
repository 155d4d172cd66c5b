package cel

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const noSuchKey = "no such key: "

func (e *evaluation) readsSecret() bool {
	return e.Request.Target.Kind.Kind == "Secret" || slices.ContainsFunc(e.lookups, (*lookup).readsSecrets)
}

// explainFailure words an expression's error for whoever made the request.
func (e *evaluation) explainFailure(expression *celenv.Expression, err error) string {
	text := err.Error()
	_, key, lacksKey := strings.Cut(text, noSuchKey)
	// Errors quote the value that they met, which the reader may have no right to see. A key that the
	// rule spells out is no secret.
	if e.readsSecret() && (!lacksKey || !strings.Contains(expression.Source, key)) {
		text = "expression '" + expression.Source + "' resulted in an error, whose text is withheld: it may hold a Secret's data"
	}
	if e.Request.Operation == admissionv1.Delete && expression.References(plugincel.ObjectVarName) {
		text += "; object is null in a DELETE, so the rule should read oldObject, or not match DELETE"
	}
	return text
}
