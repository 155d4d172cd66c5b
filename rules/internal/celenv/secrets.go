package celenv

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/interpreter"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/rules"
)

const noSuchKey = "no such key: "

type holdsSecretMemo struct{}

// readsSecret reports whether expressions can see anything that the decision log would redact.
func (i *Input) readsSecret() bool {
	request := i.Request
	return redact.Holds(i.Params.JSON(), "") || rules.Memo(request, holdsSecretMemo{}, func() bool {
		kind := request.Target.Kind.Kind
		return kind == "Secret" || redact.Holds(request.Object.JSON(), kind) || redact.Holds(request.OldObject.JSON(), kind)
	})
}

// failure words an expression's error.
func (i *Input) failure(expression *Expression, err error) error {
	if err = fmt.Errorf("expression '%s' resulted in error: %w", expression.Source, err); i.readsSecret() {
		return i.Withhold(expression, err)
	}
	return err
}

// Withhold replaces the error of an expression that can read a Secret. Errors quote the value that they
// met, or any part of it, and go to whoever made the request, to Events and to the audit log.
func (i *Input) Withhold(expression *Expression, err error) error {
	if i.quotesNoValue(expression, err) {
		return err
	}
	return withheldError(expression)
}

func withheldError(expression *Expression) error {
	return fmt.Errorf("expression '%s' resulted in an error, whose text is withheld: it may hold a Secret's data", expression.Source)
}

// quotesNoValue is true of a limit on cost, and of a missing key that the policy spells out.
func (i *Input) quotesNoValue(expression *Expression, err error) bool {
	if _, isLimit := errors.AsType[interpreter.EvalCancelledError](err); isLimit {
		return true
	}
	_, key, lacksKey := strings.Cut(err.Error(), noSuchKey)
	return lacksKey && (spells(expression, key) || slices.ContainsFunc(i.Variables, func(variable Named) bool { return spells(variable.Expression, key) }))
}

// spells looks for the key as a field or a string. A few letters of a value could be found in any text.
func spells(expression *Expression, key string) bool {
	found, _ := regexp.MatchString(`[.'"]`+regexp.QuoteMeta(key)+`\b`, expression.Source) // A key that is not UTF-8 is not found.
	return found && key != ""
}

// patchFailure is failure for a patch that does not apply, or leaves no valid object. A status error stays one.
func (i *Input) patchFailure(expression *Expression, err error) error {
	if _, isLimit := errors.AsType[interpreter.EvalCancelledError](err); isLimit || err == nil || !i.readsSecret() {
		return err
	}
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
		reworded := *status
		reworded.ErrStatus.Message, reworded.ErrStatus.Details = withheldError(expression).Error(), nil
		return &reworded
	}
	return withheldError(expression)
}
