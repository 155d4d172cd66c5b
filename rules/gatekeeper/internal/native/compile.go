// Package native runs the K8sNativeValidation engine of ConstraintTemplates on Gavel's CEL evaluators.
package native

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

// Source is the source of a template's K8sNativeValidation engine.
type Source struct {
	Validations []registrationv1.Validation `json:"validations"`
	Variables   []registrationv1.Variable   `json:"variables"`
	// MatchConditions has a singular key, unlike an admission policy's.
	MatchConditions []registrationv1.MatchCondition   `json:"matchCondition"`
	FailurePolicy   *registrationv1.FailurePolicyType `json:"failurePolicy"`
	GenerateVAP     bool                              `json:"generateVAP"`
}

// provided are the variables that every template has. In them, params is the whole Constraint.
var provided = []registrationv1.Variable{
	{Name: "anyObject", Expression: "object == null ? oldObject : object"},
	{Name: "params", Expression: "has(params.spec) && has(params.spec.parameters) ? params.spec.parameters : null"},
}

const reservedPrefix = "gatekeeper_internal_"

// Program is a checked template. It is immutable.
type Program struct {
	source     Source
	variables  []celenv.Named
	conditions celenv.Conditions
	// messages has one entry for each validation: nil where that has no messageExpression.
	validations, messages     []*celenv.Expression
	readsNamespace, readsUser bool
}

// Compile checks a source that stands at path.
func Compile(source Source, path *field.Path, environment *celenv.Environment) (*Program, field.ErrorList) {
	errs := choice.CheckIfSet(path.Child("failurePolicy"), source.FailurePolicy, registrationv1.Fail, registrationv1.Ignore)
	for i, variable := range source.Variables {
		isProvided := func(own registrationv1.Variable) bool { return own.Name == variable.Name }
		if strings.HasPrefix(variable.Name, reservedPrefix) || slices.ContainsFunc(provided, isProvided) {
			errs = append(errs, field.Invalid(path.Child("variables").Index(i).Child("name"), variable.Name, "the name is reserved"))
		}
	}
	if len(errs) > 0 {
		return nil, errs
	}
	compiler, inVariables := environment.Compiler(), celenv.Declarations{Params: true}
	p := &Program{source: source, variables: compiler.Variables(provided, path, inVariables)}
	p.variables = append(p.variables, compiler.Variables(source.Variables, path.Child("variables"), inVariables)...)
	p.conditions = compiler.Conditions(source.MatchConditions, path.Child("matchCondition"), false)
	for i, condition := range p.conditions {
		if condition.References(plugincel.AuthorizerVarName) {
			errs = append(errs, strictjson.Mistake(path.Child("matchCondition").Index(i).Child("expression"), "a template has no authorizer"))
		}
	}
	for i, validation := range source.Validations {
		at := path.Child("validations").Index(i)
		p.validations = append(p.validations, compiler.Compile(validation.Expression, at.Child("expression"), celenv.Declarations{}, cel.BoolType))
		var message *celenv.Expression
		if validation.MessageExpression != "" {
			message = compiler.Compile(validation.MessageExpression, at.Child("messageExpression"), celenv.Declarations{}, cel.StringType)
		}
		p.messages = append(p.messages, message)
	}
	if errs = append(errs, compiler.Errs...); len(errs) > 0 {
		return nil, errs
	}
	p.readsNamespace, p.readsUser = compiler.Uses().Namespace, compiler.ReadsUser()
	return p, nil
}

// ReadsNamespace reports whether the template can see namespaceObject.
func (p *Program) ReadsNamespace() bool { return p.readsNamespace }

// ReadsUser reports whether it can see who writes.
func (p *Program) ReadsUser() bool { return p.readsUser }

// IgnoresFailure reports whether its errors are no violations.
func (p *Program) IgnoresFailure() bool {
	return p.source.FailurePolicy != nil && *p.source.FailurePolicy == registrationv1.Ignore
}

// ReadsOperation reports whether it reads the request, and names the member operation.
func (p *Program) ReadsOperation() bool {
	return p.hasExpression(func(e *celenv.Expression) bool { return e.References(plugincel.RequestVarName) }) && p.hasText("operation")
}

// SpellsOut reports whether it has the operation as a string.
func (p *Program) SpellsOut(operation string) bool {
	return p.hasText(`"`+operation+`"`) || p.hasText(`'`+operation+`'`)
}

func (p *Program) hasText(text string) bool {
	return p.hasExpression(func(e *celenv.Expression) bool { return strings.Contains(e.Source, text) })
}

func (p *Program) hasExpression(fits func(*celenv.Expression) bool) bool {
	namedFits := func(named celenv.Named) bool { return fits(named.Expression) }
	return slices.ContainsFunc(p.validations, fits) || slices.ContainsFunc(p.variables, namedFits) || slices.ContainsFunc(p.conditions, namedFits)
}
