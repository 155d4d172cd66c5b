package celenv

import (
	"context"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

const maxConditions = 64

// Conditions are match conditions.
type Conditions []Named

// Conditions compiles match conditions. Call it before Variables, which they must not see.
func (c *Compiler) Conditions(sources []registrationv1.MatchCondition, path *field.Path, hasParams bool) Conditions {
	if len(sources) > maxConditions {
		c.Errs = append(c.Errs, field.TooMany(path, len(sources), maxConditions))
	}
	conditions := make(Conditions, len(sources))
	names := sets.New[string]()
	for i, source := range sources {
		namePath := path.Index(i).Child("name")
		switch mistakes := validation.IsQualifiedName(source.Name); {
		case source.Name == "":
			c.Errs = append(c.Errs, field.Required(namePath, ""))
		case len(mistakes) > 0:
			c.Errs = append(c.Errs, field.Invalid(namePath, source.Name, strings.Join(mistakes, "; ")))
		case names.Has(source.Name):
			c.Errs = append(c.Errs, field.Duplicate(namePath, source.Name))
		}
		names.Insert(source.Name)
		expression := c.Compile(source.Expression, path.Index(i).Child("expression"), Declarations{Params: hasParams, Authorizer: true}, cel.BoolType)
		if expression != nil {
			c.Expressions[len(c.Expressions)-1].condition = true
		}
		conditions[i] = Named{source.Name, expression}
	}
	return conditions
}

// Match names the first false condition, or gives "" if all hold. A false condition beats one that
// fails, but not a spent budget. As in an API server, namespaceObject is null.
func (c Conditions) Match(ctx context.Context, input Input) (falseCondition string, err error) {
	return c.match(ctx, input, nil)
}

// WithNamespace returns a Match in which the conditions see namespaceObject. It is looked up only for a
// condition that mentions it, and not once an earlier one is false.
func (c Conditions) WithNamespace() func(context.Context, Input) (falseCondition string, err error) {
	mentions := map[*Expression]bool{}
	for _, condition := range c {
		mentions[condition.Expression] = condition.References(plugincel.NamespaceVarName)
	}
	return func(ctx context.Context, input Input) (string, error) { return c.match(ctx, input, mentions) }
}

func (c Conditions) match(ctx context.Context, input Input, seesNamespace map[*Expression]bool) (falseCondition string, err error) {
	if len(c) == 0 {
		return "", nil
	}
	input.Namespace = nil
	scope := input.Scope(ctx, celconfig.RuntimeCELCostBudgetMatchConditions)
	scope.inCondition = true
	var failures []error
	for _, condition := range c {
		if seesNamespace[condition.Expression] && scope.input.Namespace == nil {
			if falseCondition != "" {
				continue
			}
			if scope.input.Namespace, err = NamespaceView(input.Request); err != nil {
				failures = append(failures, err)
				continue
			}
		}
		outcome, err := scope.Eval(condition.Expression)
		switch {
		case err != nil:
			return "", err
		case outcome.Err != nil:
			failures = append(failures, outcome.Err)
		case outcome.Value == types.False && falseCondition == "":
			falseCondition = condition.Name
		}
	}
	if falseCondition != "" || len(failures) == 0 {
		return falseCondition, nil
	}
	return "", utilerrors.NewAggregate(failures)
}
