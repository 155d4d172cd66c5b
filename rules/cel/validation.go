package cel

import (
	"cmp"
	"context"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/gavel-policy/gavel/internal/fieldpath"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const (
	defaultCode = "Forbidden"
	codeError   = "Error"
)

type validationSpec struct {
	Expression        string `json:"expression"`
	Message           string `json:"message"`
	MessageExpression string `json:"messageExpression"`
	Code              string `json:"code"`
	// Field starts at the item under ForEach, else at the pod spec or the object.
	Field   string `json:"field"`
	ForEach paths  `json:"forEach"`
}

type validation struct {
	expression, messageExpression *celenv.Expression
	message, code, field          string
	forEach                       []fieldpath.Path
}

func (b *builder) compileValidation(spec validationSpec, path *field.Path) {
	v := &validation{
		message: cmp.Or(strings.TrimSpace(spec.Message), "failed expression: "+strings.Join(strings.Fields(spec.Expression), " ")),
		code:    cmp.Or(spec.Code, defaultCode),
		field:   spec.Field,
		forEach: b.compileForEach(spec.ForEach, path.Child("forEach")),
	}
	declarations := b.declarations()
	starts := []fieldpath.Path{nil}
	if len(spec.ForEach) > 0 {
		starts = extended(v.forEach, fieldpath.Path{fieldpath.Wildcard})
		declarations.Extra[itemName], declarations.Extra[keyName] = celgo.DynType, celgo.DynType
		declarations.Places[itemName] = b.place(starts...)
		b.written = append(b.written, writtenPlace{b.place(starts...), path.Child("forEach")})
	} else {
		v.field = b.anchored(spec.Field)
	}
	if spec.Field != "" {
		steps := b.parsePath(v.field, path.Child("field"))
		if slices.Contains(steps, fieldpath.Wildcard) {
			b.refuse(field.Invalid(path.Child("field"), spec.Field, "must name one field; use forEach to go through a list"))
		}
		b.written = append(b.written, writtenPlace{b.place(extended(starts, steps)...), path.Child("field")})
	}
	v.expression = b.Compile(spec.Expression, path.Child("expression"), declarations, celgo.BoolType, celgo.DynType)
	if spec.MessageExpression != "" {
		v.messageExpression = b.Compile(spec.MessageExpression, path.Child("messageExpression"), declarations, celgo.StringType, celgo.DynType)
	}
	b.validations = append(b.validations, v)
}

func (p *program) validate(ctx context.Context, request *rules.Request) (result rules.Result, err error) {
	accessErr := celenv.WithAccess(request, func(access *celenv.Access) {
		var e *evaluation
		if e, err = p.start(ctx, request, access); err == nil {
			result, err = e.validate()
		}
	})
	return result, cmp.Or(accessErr, err)
}

func (e *evaluation) validate() (result rules.Result, err error) {
	if e.onPodSpec && !e.pod().IsSet() {
		return rules.Result{Skipped: noPodReason}, nil
	}
	for _, v := range e.validations {
		items := []item{{}}
		if len(v.forEach) > 0 {
			if items, err = itemsOf(e.pod(), v.forEach); err != nil {
				return result, err
			}
		}
		for _, e.item = range items {
			outcome, err := e.evaluate(v.expression)
			if err != nil {
				return result, err
			}
			if outcome.Value != types.True {
				result.Findings = append(result.Findings, e.finding(v, outcome))
			}
		}
	}
	return result, nil
}

func (e *evaluation) finding(v *validation, outcome celenv.Outcome) rules.Finding {
	at := e.item.field + v.field
	if e.item.field != "" && v.field != "" && v.field[0] != '[' {
		at = e.item.field + "." + v.field
	}
	finding := rules.Finding{Code: codeError, Field: e.workload.Field(at), Failed: true}
	switch {
	case outcome.Err != nil:
		finding.Message = outcome.Err.Error()
	case outcome.Value != types.False:
		finding.Message = "expression '" + v.expression.Source + "' must give a bool, not a " + outcome.Value.Type().TypeName()
	default:
		finding.Code, finding.Message, finding.Failed = v.code, e.messageOf(v), false
		if e.request.Explain {
			finding.Evidence = e.scope.Evidence(v.expression, slices.ContainsFunc(e.lookups, (*lookup).readsSecrets))
		}
	}
	return finding
}

// messageOf falls back as Kubernetes does, so that a broken message never changes a verdict.
func (e *evaluation) messageOf(v *validation) string {
	if v.messageExpression == nil {
		return v.message
	}
	value, _ := e.eval(v.messageExpression)
	text, _ := value.(types.String)
	message := strings.TrimSpace(string(text))
	if message == "" || len(message) > celconfig.MaxEvaluatedMessageExpressionSizeBytes || strings.Contains(message, "\n") {
		return v.message
	}
	return message
}
