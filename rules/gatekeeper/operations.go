package gatekeeper

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

var allOperations = []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete, registrationv1.Connect}

func (t *compiledTemplate) setOperations(written []registrationv1.OperationType) {
	if slices.Equal(written, []registrationv1.OperationType{registrationv1.OperationAll}) {
		written = allOperations
	}
	for i, operation := range written {
		t.errs = append(t.errs, choice.Check(targetPath.Child("operations").Index(i), operation, allOperations...)...)
	}
	t.operations = written
}

// operationsWith stands in for the options of an installation, by default of which Gatekeeper is sent only CREATE
// and UPDATE. A policy that asks for another, or tests for it, was written for one that sends it.
func (t *compiledTemplate) operationsWith(parameters jsondoc.Value) []registrationv1.OperationType {
	if len(t.operations) > 0 {
		return t.operations
	}
	return slices.DeleteFunc(slices.Clone(allOperations), func(operation registrationv1.OperationType) bool {
		isTested := t.ReadsOperation() && (t.SpellsOut(string(operation)) || holdsText(parameters, string(operation)))
		return operation != registrationv1.Create && operation != registrationv1.Update && !isTested
	})
}

func holdsText(value jsondoc.Value, text string) bool {
	if value.Kind() == jsondoc.String {
		return value.Text() == text
	}
	for _, child := range value.Children() {
		if holdsText(child, text) {
			return true
		}
	}
	return false
}
