package cel

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const (
	defaultCode = "Forbidden"
	codeError   = "Error"

	// maxListedItems bounds the findings of one validation: a list of a few megabytes could give gigabytes of them.
	maxListedItems = 1000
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
	// fieldImplied says that the pod spec stands in for a field that was left out.
	fieldImplied bool
	// trace is what the expression reads. It is worked out at the first finding that needs it.
	trace func() *celenv.Trace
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
		starts = b.declareItems(v.forEach, declarations, path)
	} else if spec.Field != "" {
		v.field = b.absolutePath(spec.Field)
	}
	if spec.Field != "" {
		steps := b.parsePath(v.field, path.Child("field"))
		if slices.Contains(steps, fieldpath.Wildcard) {
			b.addErrors(field.Invalid(path.Child("field"), spec.Field, "must name one field; use forEach to go through a list"))
		}
		b.paths = append(b.paths, settingsPath{b.fieldRef(joinPaths(starts, steps)...), path.Child("field")})
	}
	v.expression = b.Compile(spec.Expression, path.Child("expression"), declarations, celgo.BoolType, celgo.DynType)
	if len(spec.ForEach) == 0 && spec.Field == "" && b.readsOnlyPodSpec(v.expression) {
		v.field, v.fieldImplied = "spec", true
	}
	if spec.MessageExpression != "" {
		v.messageExpression = b.Compile(spec.MessageExpression, path.Child("messageExpression"), declarations, celgo.StringType, celgo.DynType)
	}
	p := b.program
	v.trace = sync.OnceValue(func() *celenv.Trace { return p.trace(v.expression) })
	b.validations = append(b.validations, v)
}

// readsOnlyPodSpec reports whether an unchanged pod spec means that an update has not touched what the
// expression judges. Only then can the pod spec stand in for a field that was left out.
func (b *builder) readsOnlyPodSpec(expression *celenv.Expression) bool {
	referenced := func(name string) bool {
		return expression.References(name) || slices.ContainsFunc(b.shared, func(each celenv.Located) bool { return each.References(name) })
	}
	return referenced(podSpecName) && !referenced(podMetadataName) && !referenced(plugincel.ObjectVarName)
}

func (p *program) validate(ctx context.Context, request *rules.Request) (result rules.Result, err error) {
	accessErr := celenv.WithAccess(request, func(access *celenv.Access) {
		var e *evaluation
		if e, err = p.start(ctx, request, access, celenv.NewMeter(ctx, p.costLimit)); err == nil {
			result, err = e.validate()
		}
	})
	return result, cmp.Or(accessErr, err)
}

func (e *evaluation) validate() (result rules.Result, err error) {
	if e.onPodSpec && !e.pod.IsSet() {
		return rules.Result{Skipped: noPodReason}, nil
	}
	for _, v := range e.validations {
		if err := e.check(v, &result); err != nil {
			return result, err
		}
	}
	return result, nil
}

// check runs one validation on each of its items. Errors and violations are counted apart, so that
// errors which the failure policy ignores cannot crowd out a violation.
func (e *evaluation) check(v *validation, result *rules.Result) error {
	if err := e.payForItems(v.forEach); err != nil {
		return err
	}
	var violations, failures int
	for each, err := range itemsOf(e.pod, v.forEach) {
		if err != nil {
			return err
		}
		e.item = each
		outcome, err := e.evaluate(v.expression)
		if err != nil {
			return err
		}
		if outcome.Value == types.True {
			continue
		}
		count, rest := &violations, rules.Finding{Code: v.code}
		if outcome.Value != types.False {
			count, rest = &failures, rules.Finding{Code: codeError, Failed: true}
		}
		switch *count++; {
		case *count <= maxListedItems:
			finding := e.finding(v, outcome)
			result.Findings = append(result.Findings, finding)
			if err := e.payForFinding(v, finding); err != nil {
				return err
			}
		case *count == maxListedItems+1:
			// With no field, it is not excused because the listed ones are unchanged.
			rest.Message = fmt.Sprintf("more than %d items fail, and the rest are not listed: %s", maxListedItems, v.message)
			rest.DependsOn = e.dependsOn(v, v.forEach...)
			result.Findings = append(result.Findings, rest)
		}
	}
	return nil
}

func (e *evaluation) finding(v *validation, outcome celenv.Outcome) rules.Finding {
	finding := rules.Finding{Code: codeError, Failed: true}
	if at := e.item.field(v.field); at != "" {
		finding.Field = e.workload.Field(at)
	}
	switch {
	case outcome.Err != nil:
		finding.Message = e.explainFailure(v.expression, outcome.Err)
	case outcome.Value != types.False:
		finding.Message = "expression '" + v.expression.Source + "' must give a bool, not a " + outcome.Value.Type().TypeName()
	default:
		finding.Code, finding.Message, finding.Failed = v.code, e.messageOf(v), false
		if e.Request.Explain {
			finding.Evidence = e.scope.Evidence(v.expression, e.readsSecret())
		}
	}
	finding.DependsOnWrite = v.fieldImplied && v.readsUserOrTime()
	// A field such as metadata.labels holds much that the check does not read, and relabelling must work.
	if finding.Field == "" || finding.Failed || len(v.forEach) == 0 && strings.HasPrefix(v.field, "metadata") {
		finding.DependsOn = e.itemDependsOn(v)
	}
	return finding
}

// messageOf falls back as Kubernetes does, so that a broken message never changes a verdict.
func (e *evaluation) messageOf(v *validation) string {
	if v.messageExpression == nil {
		return v.message
	}
	value, _ := e.eval(v.messageExpression)
	return cmp.Or(celenv.Message(value), v.message)
}
